"""The nightly batch as a systemd timer, a cron line or a Windows task."""

import datetime
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.sax.saxutils import escape

from survey.core.errors import InputError, SurveyError
from survey.core.files import whole_file
from survey.core.stamps import stamp

System = Literal["systemd", "cron", "windows"]


@dataclass(frozen=True, slots=True)
class NightlyJob:
    """`name` follows the output folder, so a second install for it replaces the first."""

    name: str
    command: tuple[str, ...]
    at: datetime.time
    system: System

    def text(self) -> str:
        """What to install, for the user to read or paste."""
        if self.system == "cron":
            return self.cron_line() + "\n"
        if self.system == "windows":
            return self.windows_task()
        return "\n".join(f"# {name}\n{content}" for name, content in self.systemd_units().items())

    def cron_line(self) -> str:
        # cron turns a bare % into a line break and drops the backslash of an escaped one. Outside the quotes,
        # the shell reads % the same with or without a backslash.
        command = shlex.join(self.command)
        if "%" in command:
            command = " ".join("\\%".join(map(shlex.quote, word.split("%"))) for word in self.command)
        return f"{self.at.minute} {self.at.hour} * * * {command} # {self.name}"

    def systemd_units(self) -> dict[str, str]:
        program, *arguments = self.command
        command = " ".join([_systemd_word(program), *(_systemd_word(word).replace("$", "$$") for word in arguments)])
        return {
            f"{self.name}.service": (
                f"[Unit]\nDescription=Map new survey flights\n\n[Service]\nType=oneshot\nNice=10\nExecStart={command}\n"
            ),
            f"{self.name}.timer": (
                f"[Unit]\nDescription=Map new survey flights every night\n\n[Timer]\n"
                f"OnCalendar=*-*-* {self.at:%H:%M}:00\nPersistent=true\n\n[Install]\nWantedBy=timers.target\n"
            ),
        }

    def windows_task(self) -> str:
        """XML, because the command line of schtasks takes only 261 characters and has no safe quoting."""
        return f"""<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <!-- Save as task.xml, then: schtasks /Create /TN {self.name} /XML task.xml -->
  <Triggers>
    <CalendarTrigger>
      <StartBoundary>2020-01-01T{self.at:%H:%M}:00</StartBoundary>
      <ScheduleByDay><DaysInterval>1</DaysInterval></ScheduleByDay>
    </CalendarTrigger>
  </Triggers>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
  </Settings>
  <Actions>
    <Exec>
      <Command>{_xml_text(self.command[0])}</Command>
      <Arguments>{_xml_text(subprocess.list2cmdline(self.command[1:]))}</Arguments>
    </Exec>
  </Actions>
</Task>
"""

    def install(self) -> None:
        if self.system == "cron":
            _write_crontab([*self._other_cron_lines(), self.cron_line()])
            return
        folder = self._unit_folder()
        _systemctl("daemon-reload")
        for name, content in self.systemd_units().items():
            with whole_file(folder / name) as draft:
                draft.write_text(content, encoding="utf-8")
        _systemctl("daemon-reload")
        _systemctl("enable", "--now", f"{self.name}.timer")

    def remove(self) -> bool:
        """Returns whether the job was installed."""
        if self.system == "cron":
            others = self._other_cron_lines()
            if installed := others != _read_crontab():
                _write_crontab(others)
            return installed
        units = [path for name in self.systemd_units() if (path := self._unit_folder() / name).exists()]
        if units:
            _systemctl("disable", "--now", f"{self.name}.timer")
            for path in units:
                path.unlink(missing_ok=True)
            _systemctl("daemon-reload")
        return bool(units)

    def _other_cron_lines(self) -> list[str]:
        return [line for line in _read_crontab() if not line.endswith(f" # {self.name}")]

    def _unit_folder(self) -> Path:
        if self.system == "windows":
            remedy = f"Save the printed task and give it to schtasks; `schtasks /Delete /TN {self.name}` removes it."
            raise InputError("--install and --remove", "these work for systemd and cron only", remedy)
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd" / "user"


def schedule(
    root: str | Path,
    out: str | Path,
    at: str = "02:00",
    system: System | None = None,
    batch_arguments: Sequence[str] = (),
) -> NightlyJob:
    """The job that runs `survey batch root --out out` every night, with this Python and absolute paths."""
    try:
        time_of_day = datetime.datetime.strptime(at, "%H:%M").time()
    except ValueError:
        raise InputError("--at", f"{at!r} is not a time of day", "Write it as HH:MM, such as 02:00.") from None
    root, out = Path(root).resolve(), Path(out).resolve()
    # -P keeps a folder named `survey` in the job's working directory from being imported.
    command = (sys.executable, "-P", "-m", "survey_cli", "batch", str(root), "--out", str(out), *batch_arguments)
    for word in command:
        if any(character < " " for character in word):
            raise InputError(repr(word), "a job can't hold a line break or control character", "Rename it.")
    return NightlyJob(f"survey-{stamp(out)[:8]}", command, time_of_day, system or _this_system())


def _this_system() -> System:
    if sys.platform == "win32":
        return "windows"
    return "systemd" if Path("/run/systemd/system").is_dir() else "cron"


def _xml_text(text: str) -> str:
    """In ASCII, which every console prints and every editor saves alike."""
    return escape(text).encode("ascii", "xmlcharrefreplace").decode()


def _systemd_word(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _read_crontab() -> list[str]:
    listing = _call("crontab", "-l", check=False)
    # Taking any other failure for an empty table would wipe the user's jobs.
    if listing.returncode and "no crontab" not in listing.stderr.lower():
        raise SurveyError(f"Could not read your crontab, so it is unchanged: {listing.stderr.strip()}")
    return listing.stdout.removesuffix("\n").split("\n") if listing.stdout else []


def _write_crontab(lines: list[str]) -> None:
    _call("crontab", "-", text="".join(f"{line}\n" for line in lines))


def _systemctl(*arguments: str) -> None:
    _call("systemctl", "--user", *arguments)


def _call(*command: str, text: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
    if shutil.which(command[0]) is None:
        raise InputError(command[0], "this program is not installed", "Install it, or choose another --system.")
    done = subprocess.run(
        command,
        input=text,
        capture_output=True,
        errors="surrogateescape",
        env=os.environ | {"LC_ALL": "C"},
        check=False,
    )
    if check and done.returncode:
        raise SurveyError(f"`{' '.join(command)}` failed: {done.stderr.strip()}")
    return done

// What a card can be given, and the key for each.

const LABELS = "Labels";

// The scores of each scale, by its title.
function severityScales(page) {
  const steps = (first, last, step) => {
    return Array.from({ length: (last - first) / step + 1 }, (_, index) => first + index * step);
  };
  const percentages = ["Severity in %", steps(0, 100, 10)];
  const grades = (first, last) => [`Grades ${first} to ${last}`, steps(first, last, 1)];
  if (!page.scoreRange) return new Map([grades(0, 9), percentages]);
  const [lowest, highest] = page.scoreRange;
  if (highest > 10) return new Map([percentages]);
  // The scores so far may not have reached the ends of the scale: early in a season, percentages are low too.
  return new Map([grades(Math.floor(lowest), Math.ceil(highest)), grades(0, 10), percentages]);
}

function nameChoices(names) {
  return names.map((name, index) => ({
    title: name,
    key: index < 9 ? String(index + 1) : "",
    label: name,
    kind: index ? "named" : "healthy",
  }));
}

// A score's key is its first digit, and T is the top of a scale that ends at 10 or 100.
function scoreChoices(scores) {
  const step = scores.at(-1) > 10 ? 10 : 1;
  return scores.map((score) => ({
    title: String(score),
    key: score / step < 10 ? String(score / step) : "T",
    severity: String(score),
    kind: "score",
  }));
}

function choicesOf(page, names, scores) {
  const nothingThere =
    page.unit === "plant" ? { title: "not a plant", label: "not a plant" } : { title: "no crop", label: "no plant" };
  return [
    ...(scores ? scoreChoices(scores) : nameChoices(names)),
    { title: "unsure", key: "U", label: "unsure" },
    { ...nothingThere, key: "X" },
  ];
}

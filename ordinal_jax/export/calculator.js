"use strict";
const model = JSON.parse(document.getElementById("model").textContent);
const GAP = 0, ABSENT = -1;
const single = Math.fround;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const dot = (weights, values) => sum(weights.map((weight, i) => weight * values[i]));
const count = (values, test) => values.filter(test).length;

// From what was typed to cells. A cell has a `meaning` and a `number`, and collects what is said about it.

function readCell(field, text) {
  const cell = { field, meaning: field.meanings.length, number: NaN, said: [] };
  if (!field.numeric) {
    cell.meaning = text ? Number(text) : field.empty;
    return text || cell.meaning === GAP ? cell : say(cell, "gap", `Left empty: read as ${field.meanings[cell.meaning]}.`);
  }
  const fold = (words) => words.normalize("NFKC").toLowerCase().replace(/−/g, "-").trim().replace(/\s+/g, " ");
  const typed = fold(text), bare = field.censored ? typed.replace(/^([<>]=?|[≤≥]) ?/, "") : typed;
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(bare)) {
    const [decimal, thousands] = [".", ""].map((mark) => bare.replace(",", mark));
    return say(cell, "wrong", `This could be ${decimal} or ${thousands}. Type one of those.`);
  }
  if (/^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/.test(bare)) cell.number = Number(bare.replace(",", "."));
  const code = field.spellings.find(([word, own]) => fold(word) === typed || (bare === typed && own === cell.number));
  if (code) [cell.meaning, cell.number] = [code[2], field.numbers[code[2]] ?? NaN];
  if (cell.meaning === GAP) return cell;
  if (!(Math.abs(cell.number) <= model.largest)) return say(cell, "wrong", "Type a number without its unit, such as 12.5.");
  return code || bare !== typed || bare.includes(",") ? say(cell, "quiet", `Read as ${cell.number}.`) : cell;
}

function say(cell, kind, text) {
  cell.said.push({ kind, text });
  return cell;
}

function readFeature(feature, cell) {
  const { field, meaning, number } = cell;
  if (meaning === GAP) {
    if (!field.weightless) say(cell, "gap", field.gap ? `Left empty: ${field.gap}.` : "Left empty.");
    return NaN;
  }
  if (feature.doubtful[meaning] && !field.weightless) {
    say(cell, "doubt", `The model has no estimate for this category${field.unseen && `, so it counts as ${field.unseen}`}.`);
  }
  if (feature.codes) return feature.codes[meaning];
  if (feature.usual) {
    const [low, high] = feature.usual, [bottom, top, tiny] = feature.plausible;
    if (number < bottom || number > top || (number > 0 && number < tiny)) {
      say(cell, "doubt", "Far outside the training range. Check the value and its unit.");
    } else if (number < low || number > high) {
      say(cell, "doubt", `${number < low ? "Below" : "Above"} the training range, where the model knows few patients or none.`);
    }
  }
  return single(number - feature.offset);
}

function readTask(cells) {
  const { parts, combinations, tasks, absent, unknown, untrained } = model.tasks;
  const own = parts.map((part) => cells.get(part.field));
  const codes = parts.map(({ edges, codes }, i) =>
    edges.length && own[i].meaning !== GAP ? count(edges, (edge) => edge <= own[i].number) : codes[own[i].meaning]);
  const found = tasks[combinations.findIndex((known) => known.every((code, i) => code === codes[i]))];
  const task = codes.includes(ABSENT) ? absent : found ?? unknown, name = model.taskNames[task];
  own.forEach((cell, i) => {
    if (codes[i] === ABSENT) say(cell, "doubt", `Without it, the largest subgroup is assumed: ${name}.`);
    else if (task === null) say(cell, "wrong", "The model does not know this patient's subgroup.");
    else if (untrained.includes(task)) say(cell, "doubt", "No training patient was in this subgroup.");
    else if (found === undefined && !codes.includes(ABSENT)) say(cell, "doubt", `A rare subgroup, which counts as ${name}.`);
  });
  return task;
}

function readCluster(cells) {
  if (!model.cluster) return 0;
  const [name, codes] = model.cluster, cell = cells.get(name), cluster = codes[cell.meaning];
  if (cluster === codes[GAP]) say(cell, cell.meaning === GAP ? "gap" : "quiet", "The result is an average over all of them.");
  return cluster;
}

// From columns to an answer. A formula's steps round as predict's do, which are in float32.

const UNARY = { log: Math.log, log2: Math.log2, log10: Math.log10, log1p: Math.log1p, exp: Math.exp, sqrt: Math.sqrt, abs: Math.abs };
const BINARY = {
  add: (a, b) => a + b, subtract: (a, b) => a - b, divide: (a, b) => a / b, power: Math.pow,
  multiply: (a, b) => (a === 0 || b === 0 ? 0 : a * b), // even beside the logarithm of 0
  less: (a, b) => a < b, less_equal: (a, b) => a <= b, greater: (a, b) => a > b, greater_equal: (a, b) => a >= b,
  equal: (a, b) => a === b, not_equal: (a, b) => a !== b,
};
const CHANCE = {
  logit: (x) => 1 / (1 + Math.exp(-x)),
  probit: normal,
  cloglog: (x) => Math.exp(-Math.exp(-x)),
  loglog: (x) => -Math.expm1(-Math.exp(x)),
  cauchit: (x) => Math.atan2(1, -x) / Math.PI,
};

function normal(x) { // Φ(x) = 1/2 + φ(x) (x + x³/3 + x⁵/(3·5) + …)
  if (!(Math.abs(x) < 7.5)) return Number(x > 0);
  let total = x;
  for (let term = x, odd = 3; Math.abs(term) > 1e-17 * Math.abs(total); odd += 2) total += term *= (x * x) / odd;
  return 0.5 + (total * Math.exp((-x * x) / 2)) / Math.sqrt(2 * Math.PI);
}

function bend(x, knot, first, before, last) {
  const cube = (place) => Math.max(Math.min(x, last) - place, 0) ** 3;
  const beyond = 3 * (last - knot) * (before - knot) * Math.max(x - last, 0);
  return (cube(knot) - (cube(before) * (last - knot)) / (last - before) + beyond) / (last - first) ** 2;
}

function evaluate(steps, columns) {
  const stack = [];
  for (const { operation, values } of steps) {
    const [first, second, third] = values, cell = columns[first];
    if (operation === "number") stack.push(single(first));
    else if (operation === "column") stack.push(single((Number.isNaN(cell) ? second : cell) + single(third)));
    else if (operation === "level") stack.push(Number((cell >= 0 ? cell : third) === second));
    else if (operation === "absent") stack.push(Number(Number.isNaN(cell)));
    else if (operation === "clip") stack.push(Math.min(Math.max(stack.pop(), first), second));
    else if (operation === "bend") stack.push(bend(stack.pop(), ...values));
    else if (operation in UNARY) stack.push(single(UNARY[operation](stack.pop())));
    else stack.push(single(BINARY[operation](...stack.splice(-2))));
  }
  return stack.pop();
}

function applyEquation(equation, columns, task, cluster) {
  const own = equation.coef.length > 1 ? task : 0;
  const raw = equation.terms.map((steps) => evaluate(steps, columns));
  const terms = raw.map((value, i) => (Number.isFinite(value) ? value : equation.means[i]));
  const score = dot(equation.coef[own], terms), freed = equation.freed.map((i) => terms[i]);
  const [mean, spread] = equation.intercepts?.[own][cluster] ?? [0, 0], [points, weights] = equation.grid ?? [[0], [1]];
  let least = 1;
  const above = equation.cuts[own].map((cut, k) => {
    const margin = equation.slopes[own] * score + dot(equation.by_cut?.[own][k] ?? [], freed) + mean - cut;
    return (least = Math.min(least, single(dot(weights, points.map((point) => CHANCE[equation.link](margin + spread * point))))));
  });
  return {
    probabilities: [1, ...above].map((value, k) => value - (above[k] ?? 0)),
    grade: equation.thresholds ? count(equation.thresholds[own], (limit) => limit < score) : count(above, (value) => value > 0.5),
    defined: raw.every(Number.isFinite),
  };
}

function decide(probabilities, own) {
  const { name, grade, cut_off: cutOff } = model.rule, last = probabilities.length - 1;
  const from = (k) => sum(probabilities.slice(k)), median = count(probabilities, (_, k) => k > 0 && from(k) > 0.5);
  if (name === "own") return own;
  if (name === "median") return median;
  if (name === "mode") return probabilities.indexOf(Math.max(...probabilities));
  if (name === "extremes") return probabilities[last] > probabilities[0] ? last : 0;
  return from(grade) >= cutOff ? Math.max(median, grade) : Math.min(median, grade - 1);
}

function gradeInterval(probabilities, grade) {
  const { thresholds, pools } = model.uncertainty, peaks = probabilities.map((value, k) => (k === grade ? 1 : value));
  const inside = thresholds.map((limit, k) => Math.min(Math.max(...peaks.slice(0, k + 1)), Math.max(...peaks.slice(k))) >= limit);
  const held = pools ? pools.map((pool) => pools.some((other, k) => other === pool && inside[k])) : inside;
  return [held.indexOf(true), held.lastIndexOf(true)];
}

function answer(columns, task, cluster) {
  const members = model.equations.map((equation) => applyEquation(equation, columns, task, cluster));
  const { calibration, thresholds, refer_above: referAbove = Infinity } = model.uncertainty;
  let probabilities = model.classes.map((_, k) => sum(members.map((one) => one.probabilities[k])) / members.length);
  if (calibration) {
    const odds = probabilities.map((value, k) => Math.max(value, model.floor) ** calibration.slope * Math.exp(calibration.biases[k]));
    probabilities = odds.map((value) => value / sum(odds));
  }
  const grade = decide(probabilities, members.map((one) => one.grade).sort((a, b) => a - b)[(members.length - 1) >> 1]);
  return {
    probabilities,
    grade,
    ends: thresholds && gradeInterval(probabilities, grade),
    refer: sum(probabilities.map((value, k) => value * Math.abs(k - grade))) > referAbove,
    defined: members.every((one) => one.defined),
  };
}

// The page. Names reach it only as text.

const element = (id) => document.getElementById(id);
const form = document.forms[0], controls = model.fields.map((_, i) => element(`field-${i}`));
const worst = (said) => ["wrong", "doubt", "gap"].find((kind) => said.some((one) => one.kind === kind)) ?? "quiet";
const percent = (value) => (value < 0.0005 ? "< 0.1%" : value > 0.9995 ? "> 99.9%" : `${(100 * value).toFixed(1)}%`);
let announcement;

function write(id, text) {
  if (element(id) && element(id).textContent !== text) element(id).textContent = text;
}

function showAnswer({ probabilities, grade, ends }, task) {
  const interval = ends ? [...new Set(ends)].map((end) => model.classes[end]).join(" to ") : "";
  write("grade", model.classes[grade]);
  write("interval", interval);
  write("task", model.taskNames[task]);
  document.querySelectorAll("#answer tbody tr").forEach((row, k) => {
    Object.assign(row.querySelector("data"), { value: probabilities[k], textContent: percent(probabilities[k]) });
    row.querySelector(".bar").style.width = `${100 * probabilities[k]}%`;
    row.classList.toggle("chosen", k === grade);
  });
  return `Grade: ${model.classes[grade]} (${percent(probabilities[grade])}).${ends ? ` Grade interval: ${interval}.` : ""}`;
}

function update() {
  const list = model.fields.map((field, i) => readCell(field, controls[i].value));
  const cells = new Map(list.map((cell) => [cell.field.name, cell]));
  const having = (kind) => list.filter((cell) => cell.said.some((one) => one.kind === kind));
  const readable = !having("wrong").length, columns = model.features.map((one) => readFeature(one, cells.get(one.field)));
  const task = readable && model.tasks.parts.length ? readTask(cells) : 0, cluster = readCluster(cells);
  const result = having("wrong").length ? null : answer(columns, task, cluster), blank = list.every((cell) => cell.meaning === GAP);
  const named = (kind) => having(kind).map((cell) => cell.field.name).join(", ");
  const remarks = [
    ["wrong", !result && `No result. Correct ${named("wrong")}.`],
    ["doubt", blank && "Nothing is entered yet, so this result is for a usual patient."],
    ["doubt", result?.refer && "This case is among the least certain. Refer it to a person."],
    ["doubt", result?.defined === false && "A term of the equation is not defined for these values, so it counts as its training mean."],
    ["doubt", !blank && named("doubt") && `See the warning at ${named("doubt")}.`],
    ["gap", !blank && result && named("gap") && `Left empty, and filled in by the model: ${named("gap")}.`],
  ].filter(([, text]) => text);
  list.forEach(({ said }, i) => {
    write(`field-${i}-note`, said.map((one) => one.text).join(" "));
    element(`field-${i}-note`).className = blank ? "quiet" : worst(said);
    controls[i].setAttribute("aria-invalid", worst(said) === "wrong");
  });
  element("remarks").replaceChildren(...remarks.map(([className, textContent]) =>
    Object.assign(document.createElement("li"), { className, textContent })));
  element("answer").hidden = !result;
  const gaps = result && !blank && having("gap").length, shown = result && showAnswer(result, task);
  const summary = [!blank && shown, ...remarks.map(([kind, text]) => kind !== "gap" && text), gaps && `${gaps} left empty.`];
  clearTimeout(announcement); // A screen reader should not speak at every key.
  announcement = setTimeout(write, 400, "summary", summary.filter(Boolean).join(" "));
}

form.addEventListener("input", update);
form.addEventListener("reset", () => setTimeout(() => { update(); controls[0].focus(); }));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  (form.querySelector('[aria-invalid="true"]') ?? element("result")).focus();
});
addEventListener("pageshow", update);
update();

export function count(number: number, noun: string) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** The daemon's messages start in lower case. */
export function sentence(text: string) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function size(bytes: number) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  const amount = bytes / 1000 ** power;
  return `${amount.toFixed(power && amount < 10 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact" });

export function cost(used: { dollars: number | null; input_tokens: number | null; output_tokens: number | null }) {
  if (used.dollars) return used.dollars < 0.005 ? "<$0.01" : `$${used.dollars.toFixed(2)}`;
  const tokens = (used.input_tokens ?? 0) + (used.output_tokens ?? 0);
  return tokens ? `${compact.format(tokens)} tokens` : "";
}

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const calendar = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

export function when(seconds: number) {
  const moment = new Date(seconds * 1000);
  return (moment.toDateString() === new Date().toDateString() ? clock : calendar).format(moment);
}

export function lastPart(path: string) {
  return path.split(/[\\/]/).findLast(Boolean) ?? path;
}

/** What the user approves must read as it will run, so controls and marks that reorder text are spelled out. */
export function visible(text: string) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`);
}

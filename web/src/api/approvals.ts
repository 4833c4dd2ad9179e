import { visible } from "../ui/format";
import type { Approval } from "./types";

/** All of what would be done: the user must see what they approve. */
export function requested({ command, paths, kind, title, input }: Approval) {
  if (command) return { verb: "run a command", what: visible(command) };
  if (paths.length && !input && kind !== "other") return { verb: kind, what: visible(paths.join("\n")) };
  return { verb: "use a tool", what: visible([title, input, ...paths].filter(Boolean).join("\n")) };
}

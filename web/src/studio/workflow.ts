/**
 * A workflow as it was written, and the edits that Studio makes to one. Fields that it does not know stay as they are,
 * and any field may have the wrong type: the daemon is the judge of that.
 */

export type Task = Record<string, unknown>;
export type Workflow = Record<string, unknown> & { tasks: Task[] };

export interface Point {
  x: number;
  y: number;
}

export const BLANK: Workflow = { tasks: [] };

/** For JSON.parse: a whole number that JavaScript would round keeps its digits. */
export function exactly(_key: string, value: unknown, context?: { source?: string }) {
  const isRounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? "");
  return isRounded ? (JSON as unknown as { rawJSON(text?: string): unknown }).rawJSON(context?.source) : value;
}

export function table(value: unknown): Record<string, unknown> {
  return value && typeof value === "object" && !Array.isArray(value) ? (value as Record<string, unknown>) : {};
}

export function text(value: unknown): string {
  if (Array.isArray(value)) return value.map(text).join("\n");
  return typeof value === "string" || typeof value === "number"
    ? String(value)
    : ((table(value).rawJSON as string) ?? "");
}

export function isWorkflow(value: unknown): value is Workflow {
  const { tasks } = table(value);
  return Array.isArray(tasks) && tasks.every((task) => table(task) === task);
}

export const idOf = (task: Task) => text(task.id).trim();
export const titleOf = (task: Task) => text(task.title) || text(task.prompt).slice(0, 200) || idOf(task);
export const isTransformer = (task: Task) => text(task.taskType).trim().toLowerCase() === "transformer";
export const groupOf = (task: Task) => (text(task.parallelGroup).trim() ? Number(task.parallelGroup) : NaN);

export function dependenciesOf(task: Task) {
  return Array.isArray(task.dependencies) ? task.dependencies.map((id) => text(id).trim()) : [];
}

const PLACEHOLDER = /\{Previous task output: ?([^{}\n]+)\}/g;

/** A task also waits for those whose output its prompt quotes. */
export function needsOf(task: Task) {
  return [...new Set([...dependenciesOf(task), ...quotedBy(task)])];
}

export function quotedBy(task: Task) {
  return [...(text(task.prompt) || text(task.title)).matchAll(PLACEHOLDER)].map((match) => text(match[1]).trim());
}

function partOf(part: unknown, plain: unknown) {
  const { name, preamble, role } = table(part);
  return text(name) || text(preamble) || text(role) || text(plain);
}

export const workerOf = (task: Task) => partOf(task.workerAgent, task.agentRoleDescription);

export function reviewerOf(task: Task) {
  const implied = text(task.verificationCriteria) || text(task.successCriteria) || text(table(task.qcAgent).agent);
  return isTransformer(task) ? "" : partOf(task.qcAgent, task.qcRole) || (implied.trim() && "Review");
}

export function positionOf(task: Task): Point | undefined {
  const { x, y } = table(task.position);
  return typeof x === "number" && typeof y === "number" ? { x, y } : undefined;
}

/** A field that is undefined is taken out. */
function changed(task: Task, fields: Task): Task {
  return Object.fromEntries(Object.entries({ ...task, ...fields }).filter(([, value]) => value !== undefined));
}

export function withEach(workflow: Workflow, fields: (task: Task, index: number) => Task | undefined): Workflow {
  const tasks = workflow.tasks.map((task, index) => {
    const some = fields(task, index);
    return some ? changed(task, some) : task;
  });
  return { ...workflow, tasks };
}

export function withFields(workflow: Workflow, index: number, fields: Task) {
  return withEach(workflow, (_, each) => (each === index ? fields : undefined));
}

export function withTask(workflow: Workflow, fields: Task): Workflow {
  const taken = new Set(workflow.tasks.map(idOf));
  let number = workflow.tasks.length + 1;
  while (taken.has(`task-${number}`)) number++;
  return { ...workflow, tasks: [...workflow.tasks, changed({ id: `task-${number}` }, fields)] };
}

export function withDependency(workflow: Workflow, index: number, on: string, present: boolean) {
  const others = dependenciesOf(workflow.tasks[index] ?? {}).filter((id) => id !== on);
  return withFields(workflow, index, { dependencies: present ? [...others, on] : others });
}

export function withoutTasks(workflow: Workflow, indexes: number[]): Workflow {
  const tasks = workflow.tasks.filter((_, index) => !indexes.includes(index));
  const gone = new Set(workflow.tasks.map(idOf));
  tasks.forEach((task) => gone.delete(idOf(task)));
  return withEach({ ...workflow, tasks }, (task) => {
    const dependencies = dependenciesOf(task).filter((id) => !gone.has(id));
    return dependencies.length < dependenciesOf(task).length ? { dependencies } : undefined;
  });
}

/** Whatever named the task follows it. */
export function withId(workflow: Workflow, index: number, id: string) {
  const old = idOf(workflow.tasks[index] ?? {});
  const shared = workflow.tasks.filter((task) => idOf(task) === old).length > 1;
  return withEach(workflow, (task, each) => {
    if (each === index) return { id };
    if (shared || !needsOf(task).includes(old)) return undefined;
    const quoting = (whole: string, name: string) => (name.trim() === old ? `{Previous task output: ${id}}` : whole);
    return {
      dependencies: dependenciesOf(task).map((other) => (other === old ? id : other)),
      prompt: typeof task.prompt === "string" ? task.prompt.replace(PLACEHOLDER, quoting) : task.prompt,
    };
  });
}

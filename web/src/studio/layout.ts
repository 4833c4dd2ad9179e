import { Graph, layout, type NodeLabel } from "@dagrejs/dagre";
import { groupOf, idOf, needsOf, type Point, type Task } from "./workflow";

export const CARD = { width: 204, height: 88 };
const GAP = { x: 52, y: 28 };
// Beyond this many tasks, uncrossing the edges is a wait, and spreads the cards so far that none can be made out.
const MOST_UNTANGLED = 100;

/** All that a layout depends on, so that typing in a prompt does not make a new one. */
export interface Shape {
  links: [from: number, to: number][];
  groups: (number | null)[];
}

export function shapeOf(tasks: Task[]): Shape {
  const indexes = new Map(tasks.map((task, index) => [idOf(task), index] as const).reverse());
  const links = tasks.flatMap((task, to) =>
    needsOf(task).flatMap((id): Shape["links"] => (indexes.has(id) ? [[indexes.get(id)!, to]] : [])),
  );
  return { links, groups: tasks.map((task) => (Number.isFinite(groupOf(task)) ? groupOf(task) : null)) };
}

export function membersOf({ groups }: Shape): [group: number, members: number[]][] {
  const members = Map.groupBy(groups.keys(), (index) => groups[index]!);
  return [...members].filter(([group]) => group !== null).sort(([one], [other]) => one - other);
}

/** Each task in the first column after all that it waits for. Those that a cycle holds up come last. */
function inColumns({ links, groups }: Shape): Point[] {
  const leaving = Map.groupBy(links, ([from]) => from);
  const awaited = groups.map(() => 0);
  links.forEach(([, to]) => awaited[to]!++);
  const tasks = [...groups.keys()];
  const columns: number[][] = [];
  for (let column = tasks.filter((task) => !awaited[task]); column.length;) {
    columns.push(column);
    column = column.flatMap((task) => leaving.get(task) ?? []).flatMap(([, to]) => (--awaited[to]! ? [] : to));
  }
  columns.push(tasks.filter((task) => awaited[task]));
  const points: Point[] = [];
  columns.forEach((column, rank) =>
    column.forEach((task, row) => (points[task] = { x: rank * (CARD.width + GAP.x), y: row * (CARD.height + GAP.y) })),
  );
  return points;
}

/** From left to right, in the order in which the tasks can run. */
export function arrange(shape: Shape): Point[] {
  const groups = membersOf(shape);
  if (!groups.length && shape.groups.length > MOST_UNTANGLED) return inColumns(shape);
  // Groups need a column between every two, for their gates. That more than doubles the time that a layout takes.
  const stride = groups.length ? 2 : 1;
  const graph = new Graph({ compound: groups.length > 0 }).setGraph({
    rankdir: "LR",
    nodesep: GAP.y,
    ranksep: GAP.x / stride,
    edgesep: 4,
    ranker: "tight-tree",
  });
  const link = (from: number | string, to: number | string, minlen: number) =>
    graph.setEdge(String(from), String(to), { minlen });
  shape.groups.forEach((_, index) => graph.setNode(String(index), { ...CARD }));
  shape.links.forEach(([from, to]) => from !== to && link(from, to, stride));
  groups.forEach(([group, members], rank, all) => {
    graph.setNode(`group ${group}`, { width: 0, height: 0 });
    members.forEach((member) => graph.setParent(String(member), `group ${group}`));
    if (!rank) return;
    const gate = `before ${group}`;
    graph.setNode(gate, { width: 1, height: 1 });
    all[rank - 1]?.[1].forEach((earlier) => link(earlier, gate, 1));
    members.forEach((member) => link(gate, member, 1));
  });
  layout(graph);
  return shape.groups.map((_, index) => {
    const { x = 0, y = 0 } = graph.node(String(index)) as NodeLabel;
    return { x: Math.round(x - CARD.width / 2), y: Math.round(y - CARD.height / 2) };
  });
}

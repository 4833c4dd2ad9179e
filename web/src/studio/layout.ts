import { Graph, layout, type NodeLabel } from "@dagrejs/dagre";
import { groupOf, idOf, needsOf, type Point, type Task } from "./workflow";

export const CARD = { width: 204, height: 88 };
// Beyond this many tasks, looking for the order with the fewest crossings is a wait, for edges that nobody can follow.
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

/** From left to right, in the order in which the tasks can run. */
export function arrange(shape: Shape): Point[] {
  const groups = membersOf(shape);
  // Groups need a column between every two, for their gates. That more than doubles the time that a layout takes.
  const stride = groups.length ? 2 : 1;
  const graph = new Graph({ compound: groups.length > 0 }).setGraph({
    rankdir: "LR",
    nodesep: 28,
    ranksep: 52 / stride,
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
  layout(graph, { disableOptimalOrderHeuristic: !groups.length && shape.groups.length > MOST_UNTANGLED });
  return shape.groups.map((_, index) => {
    const { x = 0, y = 0 } = graph.node(String(index)) as NodeLabel;
    return { x: Math.round(x - CARD.width / 2), y: Math.round(y - CARD.height / 2) };
  });
}

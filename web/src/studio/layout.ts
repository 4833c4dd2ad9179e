import { Graph, layout, type NodeLabel } from "@dagrejs/dagre";
import { groupOf, idOf, needsOf, type Point, type Task } from "./workflow";

export const CARD = { width: 204, height: 88 };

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
  const graph = new Graph({ compound: true }).setGraph({
    rankdir: "LR",
    nodesep: 28,
    ranksep: 26,
    edgesep: 4,
    ranker: "tight-tree",
  });
  const link = (from: number | string, to: number | string, minlen: number) =>
    graph.setEdge(String(from), String(to), { minlen });
  shape.groups.forEach((_, index) => graph.setNode(String(index), { ...CARD }));
  shape.links.forEach(([from, to]) => from !== to && link(from, to, 2));
  membersOf(shape).forEach(([group, members], rank, all) => {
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

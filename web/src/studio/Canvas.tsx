import {
  Background,
  Controls,
  type Edge,
  MarkerType,
  type NodeChangeset,
  Position,
  ReactFlow,
  useReactFlow,
} from "@xyflow/react";
import "@xyflow/react/dist/style.css";
import { type DragEvent, useEffect, useMemo, useState } from "react";
import { host } from "../api/host";
import { type GroupNode, NODE_TYPES, type Progress, type TaskNode } from "./Cards";
import type { Editor } from "./editor";
import { arrange, CARD, membersOf, type Shape, shapeOf } from "./layout";
import { DRAGGED, type Piece, place } from "./pieces";
import {
  idOf,
  type Point,
  positionOf,
  quotedBy,
  titleOf,
  withDependency,
  withEach,
  withoutTasks,
  type Workflow,
} from "./workflow";

interface Props {
  editor: Editor;
  locked: boolean;
  progress: Map<string, Progress>;
  wrong: Set<string | null>;
}

const VIEW = { maxZoom: 1, padding: "32px" } as const;
const MARKER = { type: MarkerType.ArrowClosed, width: 18, height: 18 };
// Every card has one size, so nothing needs measuring before it is drawn.
const HANDLES = [
  { type: "target" as const, position: Position.Left, x: -5, y: CARD.height / 2 - 5, width: 10, height: 10 },
  {
    type: "source" as const,
    position: Position.Right,
    x: CARD.width - 5,
    y: CARD.height / 2 - 5,
    width: 10,
    height: 10,
  },
];

function band(group: number, points: Point[]): GroupNode {
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  const position = { x: Math.min(...xs) - 14, y: Math.min(...ys) - 30 };
  const size = {
    width: Math.max(...xs) + CARD.width + 14 - position.x,
    height: Math.max(...ys) + CARD.height + 14 - position.y,
  };
  const inert = { selectable: false, draggable: false, focusable: false, deletable: false, zIndex: -1 };
  return { id: `group ${group}`, type: "band", data: { group }, position, ...size, measured: size, ...inert };
}

/** Once one task has been placed by hand, all stay where they are. */
function pinning(points: Point[]) {
  const positions = points.map(({ x, y }) => ({ position: { x: Math.round(x), y: Math.round(y) } }));
  return (workflow: Workflow) => withEach(workflow, (_, index) => positions[index]);
}

/** A node's id is its task's place in the file, since the task's own id may be missing or used twice. */
export function Canvas({ editor, locked, progress, wrong }: Props) {
  const { workflow, selected, views } = editor.use();
  const flow = useReactFlow();
  const [dragged, setDragged] = useState<Record<string, Point>>({});
  const [chosenEdge, setChosenEdge] = useState<string>();
  const signature = editor.use((state) => JSON.stringify(shapeOf(state.workflow.tasks)));
  const pinned = editor.use((state) => state.workflow.tasks.every(positionOf));
  const shape = useMemo(() => JSON.parse(signature) as Shape, [signature]);
  const arranged = useMemo(() => (pinned ? [] : arrange(shape)), [shape, pinned]);
  const below = Math.max(...workflow.tasks.map((task) => (positionOf(task)?.y ?? -Infinity) + CARD.height + 28), 0);
  const points = workflow.tasks.map(
    (task, index) =>
      dragged[index] ?? positionOf(task) ?? { x: arranged[index]?.x ?? 0, y: (arranged[index]?.y ?? 0) + below },
  );

  const nodes = [
    ...membersOf(shape).map(([group, members]) =>
      band(
        group,
        members.map((index) => points[index]!),
      ),
    ),
    ...workflow.tasks.map((task, index): TaskNode => ({
      id: String(index),
      type: "task",
      data: { task, progress: progress.get(idOf(task)), wrong: wrong.has(idOf(task)) },
      position: points[index]!,
      selected: index === selected,
      ariaLabel: titleOf(task),
      handles: HANDLES,
      measured: CARD,
      ...CARD,
    })),
  ];
  const edges = useMemo(
    () =>
      shape.links.map(([from, to]): Edge => {
        const id = `${from} to ${to}`;
        return { id, source: String(from), target: String(to), markerEnd: MARKER, selected: id === chosenEdge };
      }),
    [shape, chosenEdge],
  );

  // On an empty canvas it would wait for the first task, and move that from under the pointer.
  useEffect(() => void (editor.use.getState().workflow.tasks.length && flow.fitView(VIEW)), [editor, flow, views]);

  function onNodesChange(changes: NodeChangeset) {
    const selections = changes.getByType("select");
    const chosen = selections.find((change) => change.selected);
    if (selections.length) editor.select(chosen && Number(chosen.id));
    for (const { id, position, dragging } of changes.getByType("position")) {
      setDragged(dragging && position ? { [id]: position } : {});
      if (dragging || !position) continue;
      editor.edit(pinning(points.with(Number(id), position)), "position");
    }
  }

  function onDrop(event: DragEvent) {
    const carried = event.dataTransfer.getData(DRAGGED);
    if (!carried || locked) return;
    const piece = JSON.parse(carried) as Piece;
    const { x, y } = flow.screenToFlowPosition({ x: event.clientX, y: event.clientY });
    const under = points.findLastIndex(
      (point) => x >= point.x && x <= point.x + CARD.width && y >= point.y && y <= point.y + CARD.height,
    );
    const position = { x: Math.round(x - CARD.width / 2), y: Math.round(y - CARD.height / 2) };
    place(editor, piece, under < 0 ? undefined : under, { position, pin: pinning(points) });
  }

  const idAt = (node: string) => idOf(workflow.tasks[Number(node)] ?? {});
  return (
    <ReactFlow
      aria-label="Tasks"
      nodes={nodes}
      edges={edges}
      nodeTypes={NODE_TYPES}
      minZoom={0.05}
      nodesDraggable={!locked}
      nodesConnectable={!locked}
      deleteKeyCode={locked ? null : ["Delete", "Backspace"]}
      multiSelectionKeyCode={null}
      selectionKeyCode={null}
      onNodesChange={onNodesChange}
      onEdgesChange={(changes) => setChosenEdge(changes.getByType("select").find((change) => change.selected)?.id)}
      isValidConnection={({ source, target }) => source !== target}
      onConnect={({ source, target }) => editor.edit((old) => withDependency(old, Number(target), idAt(source), true))}
      onDelete={({ nodes, edges }) => {
        const [edge] = edges;
        if (edge && !nodes.length && quotedBy(workflow.tasks[Number(edge.target)] ?? {}).includes(idAt(edge.source))) {
          return host.notify(
            "info",
            `${idAt(edge.target)} quotes the output of ${idAt(edge.source)}`,
            "Take that out of its prompt first.",
          );
        }
        editor.select();
        editor.edit((old) => {
          const cut = edges.reduce(
            (rest, { source, target }) => withDependency(rest, Number(target), idAt(source), false),
            old,
          );
          return withoutTasks(
            cut,
            nodes.map(({ id }) => Number(id)),
          );
        });
      }}
      onDragOver={(event) => !locked && event.preventDefault()}
      onDrop={onDrop}
    >
      <Background gap={20} />
      {nodes.length > 0 && <Controls position="top-right" showInteractive={false} fitViewOptions={VIEW} />}
    </ReactFlow>
  );
}

/** What is drawn on the canvas. */

import { Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { Bot, Braces, CircleAlert, ShieldCheck, SquareTerminal } from "lucide-react";
import { memo } from "react";
import type { Schema } from "../api/types";
import { groupOf, idOf, isTransformer, reviewerOf, type Task, text, titleOf, workerOf } from "./workflow";

export type Progress = Schema<"TaskRecord">;
export type TaskNode = Node<{ task: Task; progress?: Progress; wrong: boolean }, "task">;
export type GroupNode = Node<{ group: number }, "band">;

const PHASES = {
  preparing: "preparing",
  resolving: "resolving a conflict",
  worker: "worker",
  check: "check",
  qc: "QC",
};

export function describe({ state, phase, attempts }: Progress) {
  const attempt = (attempts.findLast(({ kept }) => kept)?.number ?? 0) + Number(state === "executing");
  return [state, state === "executing" && phase && PHASES[phase], attempt > 1 && `attempt ${attempt}`]
    .filter(Boolean)
    .join(" · ");
}

const TaskCard = memo(
  function TaskCard({ data: { task, progress, wrong }, isConnectable }: NodeProps<TaskNode>) {
    const Icon = isTransformer(task) ? Braces : task.agent === "shell" ? SquareTerminal : Bot;
    const worker = isTransformer(task) ? "Transformer" : workerOf(task) || text(task.agent) || "Worker";
    return (
      <div className="card" data-state={progress?.state}>
        <Handle type="target" position={Position.Left} isConnectable={isConnectable} />
        <div className="buttons">
          <strong className="clip">{titleOf(task)}</strong>
          {wrong && <CircleAlert size={14} className="end removed" role="img" aria-label="has a problem" />}
        </div>
        <div className="buttons parts">
          <Icon size={13} /> <span className="clip">{worker}</span>
          {reviewerOf(task) && (
            <span className="buttons review">
              <ShieldCheck size={13} role="img" aria-label="reviewed by" />{" "}
              <span className="clip">{reviewerOf(task)}</span>
            </span>
          )}
        </div>
        <div className="buttons parts">
          <span className={progress ? "clip label" : "clip mono"}>{progress ? describe(progress) : idOf(task)}</span>
          {!progress && Number.isFinite(groupOf(task)) && <span className="end">group {groupOf(task)}</span>}
        </div>
        <Handle type="source" position={Position.Right} isConnectable={isConnectable} />
      </div>
    );
  },
  (old, now) =>
    old.isConnectable === now.isConnectable &&
    (["task", "progress", "wrong"] as const).every((key) => old.data[key] === now.data[key]),
);

function Band({ data }: NodeProps<GroupNode>) {
  return <div className="band">Group {data.group}</div>;
}

export const NODE_TYPES = { task: TaskCard, band: Band };

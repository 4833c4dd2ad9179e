/** How an execution stands, as a whole and for one task. */

import { Button, Progress as Bar } from "@radix-ui/themes";
import { useQuery } from "@tanstack/react-query";
import { Fragment } from "react";
import { answer, api } from "../api/client";
import { useMinions, useWorkspaces } from "../api/lists";
import type { Schema } from "../api/types";
import { ApprovalCards } from "../minion/Approval";
import { Markdown } from "../ui/Markdown";
import { Problem, State } from "../ui/parts";
import { Plain } from "../ui/Plain";
import { describe, type Progress } from "./Cards";
import type { Editor } from "./editor";
import type { Run } from "./run";

/** Ways out of Studio, where its surroundings have them. */
export interface Links {
  showMinion?: (id: string) => void;
  land?: (execution: string) => void;
}

const MOST_LISTED = 30;

export function RunSummary({ editor, run, links }: { editor: Editor; run: Run; links: Links }) {
  const done = run.tasks.filter(({ state }) => state === "completed").length;
  const notable = run.tasks.filter(({ state }) => state === "executing" || state === "failed");
  return (
    <div className="form" role="group" aria-label="Execution">
      <div className="buttons">
        <State state={run.status} />
        <span className="end muted">
          {done} of {run.tasks.length} completed
        </span>
      </div>
      <Bar
        aria-label="Tasks completed"
        value={done}
        max={run.tasks.length}
        color={run.status === "failed" ? "red" : "green"}
      />
      <Problem error={run.error ? new Error(run.error) : null} />
      {notable.slice(0, MOST_LISTED).map((task) => (
        <button key={task.id} className="item tall" onClick={() => editor.select(task.number)}>
          <strong className="clip">{task.title}</strong>
          <span className="clip">{task.state === "failed" ? task.error : describe(task)}</span>
        </button>
      ))}
      {run.notes.map((note) => (
        <p key={note} className="note">
          {note}
        </p>
      ))}
      {run.branch && (
        <p className="muted">
          The accepted work is on <code>{run.branch}</code>.
        </p>
      )}
      {run.branch && run.ended && done > 0 && links.land && (
        <Button variant="soft" highContrast onClick={() => links.land?.(run.executionId)}>
          Land{run.target && ` on ${run.target}`}
        </Button>
      )}
    </div>
  );
}

/** What its agents wait to be allowed. A task names only its latest, so candidates are known by their workspaces. */
export function RunApprovals({ run }: { run: Run }) {
  const benches = useWorkspaces().data?.filter(({ name }) => name.startsWith(`workflow-${run.executionId}-`)) ?? [];
  const own = new Set([...run.tasks.map(({ minionId }) => minionId), ...benches.map(({ id }) => id)]);
  const minions = useMinions().data?.filter(({ id, workspace }) => own.has(id) || own.has(workspace ?? ""));
  return minions?.map((minion) => <ApprovalCards key={minion.id} minion={minion} />);
}

export function TaskProgress({ run, task, links }: { run: Run; task: Progress; links: Links }) {
  const params = { path: { id: run.executionId }, query: { task: task.id } };
  const whole = useQuery({
    queryKey: ["output", params, task.ended],
    queryFn: () => answer(api.GET("/api/execution-task/{id}", { params })),
    enabled: Boolean(task.ended && task.output),
  });
  const transcript = (label: string, minion: string | null) =>
    minion &&
    links.showMinion && (
      <Button size="1" variant="soft" color="gray" onClick={() => links.showMinion?.(minion)}>
        {label}
      </Button>
    );
  return (
    <div className="form progress" role="group" aria-label="Progress">
      <div className="buttons">
        <strong className="grows">{describe(task)}</strong>
        {task.state === "executing" && task.host && <span className="muted">on {task.host}</span>}
        {task.state === "executing" && transcript("Watch", task.minionId)}
      </div>
      {task.error && !task.attempts.length && <p className="prose-text">{task.error}</p>}
      {task.attempts.map((attempt, index) => (
        <Fragment key={index}>
          <div className="buttons">
            <span className="grows">
              Attempt {attempt.number}
              {task.attempts.some(({ candidate }) => candidate > 1) && `, candidate ${attempt.candidate}`}
              {attempt.host && `, on ${attempt.host}`}
              {attempt.verdict && `, score ${attempt.verdict.score}`}
            </span>
            <State state={attempt.error ? "failed" : "passed"} />
          </div>
          {attempt.verdict ? (
            <Feedback verdict={attempt.verdict} />
          ) : (
            attempt.error && <p className="muted prose-text">{attempt.error}</p>
          )}
          {attempt.log && <Plain text={attempt.log} />}
          <div className="buttons">
            {transcript("Worker's transcript", attempt.workerId)}
            {transcript("QC's transcript", attempt.reviewerId)}
          </div>
        </Fragment>
      ))}
      {task.output && (
        <>
          <strong>Output</strong>
          <Markdown text={whole.data?.output ?? task.output} />
        </>
      )}
    </div>
  );
}

function Feedback({ verdict }: { verdict: Schema<"Verdict"> }) {
  const points = [...verdict.issues, ...verdict.requiredFixes.map((fix) => `Fix: ${fix}`)];
  return (
    <div className="markdown muted">
      {verdict.feedback && <p>{verdict.feedback}</p>}
      {points.length > 0 && (
        <ul>
          {points.map((point, index) => (
            <li key={index}>{point}</li>
          ))}
        </ul>
      )}
    </div>
  );
}

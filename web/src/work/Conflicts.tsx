import { Button } from "@radix-ui/themes";
import { useQuery } from "@tanstack/react-query";
import { Radar } from "lucide-react";
import { useState } from "react";
import { answer, api } from "../api/client";
import { conflictsOf } from "../api/lists";
import { useAction } from "../api/live";
import type { Project, Schema } from "../api/types";
import { NoRepository } from "../overview/Workspaces";
import { Page } from "../shell/Page";
import { Empty, Pending, Problem, Section, State } from "../ui/parts";
import { Plain } from "../ui/Plain";
import "./work.css";

type Conflict = Schema<"Conflict">;

const MOST_ON_THE_RING = 30;

export default function Conflicts({ project }: { project: Project }) {
  const picture = useQuery({ ...conflictsOf(project, true), enabled: Boolean(project.git_directory) });
  const [chosen, setChosen] = useState<string>();
  const checking = useAction(() => answer(api.POST("/api/conflicts/check", { body: { project: project.path } })), true);
  if (!project.git_directory) return <NoRepository project={project} title="Conflicts" />;
  const { in_flight = [], conflicts = [], problems = [] } = picture.data ?? {};
  const troubled = conflicts.flatMap(({ workspaces }) => workspaces);
  const everyone = [...new Set([...in_flight.map(({ name }) => name), ...troubled])];
  const names = everyone.length > MOST_ON_THE_RING ? [...new Set(troubled)] : everyone;
  const focus = names.find((name) => name === chosen);
  const shown = conflicts.filter(({ workspaces }) => !focus || workspaces.includes(focus));
  return (
    <Page
      project={project}
      title="Conflicts"
      actions={
        <Button
          size="1"
          variant="soft"
          color="gray"
          disabled={!in_flight.length}
          loading={checking.isPending}
          onClick={() => checking.mutate()}
        >
          Check everything together
        </Button>
      }
    >
      <Problem error={checking.error} />
      {problems.map((problem) => (
        <Problem key={problem} error={new Error(problem)} />
      ))}
      {checking.data?.checks.map((check) => (
        <Rehearsal key={check.target} check={check} />
      ))}
      {!picture.data ? (
        <Pending query={picture} />
      ) : !everyone.length ? (
        <Empty icon={Radar} title="Nothing is in flight">
          Once workspaces hold unlanded work, you see here which of them would conflict, while the agents are still
          typing.
        </Empty>
      ) : (
        <>
          <Ring
            names={names}
            conflicts={conflicts}
            focus={focus}
            choose={(name) => setChosen(name === focus ? undefined : name)}
          />
          {!shown.length && <p className="muted centred">{focus ? `${focus} merges` : "Everything merges"} cleanly.</p>}
          {names.length < everyone.length && (
            <p className="muted centred">Not drawn: {everyone.length - names.length} with no conflict.</p>
          )}
          {shown.map((conflict) => (
            <Hunks key={conflict.workspaces.join()} conflict={conflict} />
          ))}
        </>
      )}
    </Page>
  );
}

/** Everything in flight on a ring, with a line between each two that conflict. */
function Ring(props: { names: string[]; conflicts: Conflict[]; focus?: string; choose: (name: string) => void }) {
  const { names, conflicts, focus } = props;
  const at = (name = "") => {
    const angle = Math.PI * (1 + (2 * names.indexOf(name)) / names.length);
    return names.length === 1
      ? { x: "50%", y: "50%" }
      : { x: `${50 + 35 * Math.cos(angle)}%`, y: `${50 + 40 * Math.sin(angle)}%` };
  };
  const troubled = new Set(conflicts.flatMap(({ workspaces }) => workspaces));
  return (
    <div
      className="ring"
      role="group"
      aria-label="Work in flight"
      style={{ height: names.length < 3 ? 110 : 130 + 24 * names.length }}
    >
      <svg aria-hidden>
        {conflicts.map(({ workspaces }) => {
          const [from, to] = [at(workspaces[0]), at(workspaces[1])];
          const faint = focus && !workspaces.includes(focus);
          return (
            <line key={workspaces.join()} x1={from.x} y1={from.y} x2={to.x} y2={to.y} opacity={faint ? 0.15 : 1} />
          );
        })}
      </svg>
      {names.map((name) => (
        <button
          key={name}
          className={troubled.has(name) ? "clip troubled" : "clip"}
          style={{ left: at(name).x, top: at(name).y }}
          aria-label={`${name}: ${troubled.has(name) ? "conflicts" : "clean"}`}
          aria-pressed={name === focus}
          onClick={() => props.choose(name)}
        >
          {name}
        </button>
      ))}
    </div>
  );
}

function Hunks({ conflict: { workspaces, files, hunks, reasons } }: { conflict: Conflict }) {
  return (
    <Section title={workspaces.join(" and ")}>
      {hunks.map((hunk, index) => (
        <div key={index} className="file">
          <header className="buttons mono padded">
            {hunk.path}:{hunk.line}
          </header>
          <div className="sides">
            {hunk.sides.map((side, which) => (
              <div key={which}>
                <strong>{workspaces[which]}</strong>
                {side ? <Plain text={side} /> : <p className="muted">has nothing here</p>}
              </div>
            ))}
          </div>
        </div>
      ))}
      {files.some((file) => !hunks.some(({ path }) => path === file)) && (
        <Plain text={reasons.join("\n") || files.join("\n")} />
      )}
    </Section>
  );
}

function Rehearsal({ check }: { check: Schema<"Rehearsal"> }) {
  const culprits = check.breaking.length ? `with ${check.breaking.join(" and ")}` : "by itself";
  return (
    <Section title={`The check on ${check.target}`} actions={<State state={check.passed ? "passed" : "failed"} />}>
      <p>
        {check.passed ? `It passes with ${check.merged.join(", ") || "nothing"} merged in.` : `It fails ${culprits}.`}
        {check.left_out.length > 0 && ` Left out for conflicts: ${check.left_out.join(", ")}.`}
      </p>
      {!check.passed && <Plain text={check.output} />}
    </Section>
  );
}

import { CornerDownRight } from "lucide-react";
import { memo } from "react";
import { Link } from "wouter";
import type { Minion, Project, Workspace } from "../api/types";
import { linkTo } from "../shell/places";
import { cost } from "../ui/format";
import { Menu, PathText, State } from "../ui/parts";
import { WorkStat } from "../work/WorkStat";
import { minionMenu } from "./actions";

export function MinionTree(props: { project: Project; minions: Minion[]; workspaces: Workspace[] }) {
  const ids = new Set(props.minions.map(({ id }) => id));
  const children = Map.groupBy(props.minions, ({ parent }) => (parent && ids.has(parent) ? parent : null));
  const workspaces = new Map(props.workspaces.map((workspace) => [workspace.id, workspace]));
  const below = (parent: string | null, depth: number): React.ReactNode[] =>
    (children.get(parent) ?? []).flatMap((minion) => [
      <Row
        key={minion.id}
        project={props.project}
        minion={minion}
        depth={depth}
        workspace={workspaces.get(minion.workspace ?? "")}
      />,
      ...below(minion.id, depth + 1),
    ]);
  return <ul className="rows">{below(null, 0)}</ul>;
}

const Row = memo(function Row(props: { project: Project; minion: Minion; depth: number; workspace?: Workspace }) {
  const { project, minion, depth, workspace } = props;
  return (
    <li className="row" aria-level={depth + 1}>
      <Link href={linkTo("minion", minion)} className="main name" style={{ paddingLeft: Math.max(0, depth - 1) * 18 }}>
        {depth > 0 && <CornerDownRight size={13} />}
        <span className="clip">{minion.name}</span>
      </Link>
      <span className="cell short">
        <State state={minion.state} />
      </span>
      <span className="cell short wide-only">{minion.agent}</span>
      <span className="cell long wide-only">
        <PathText path={minion.working_directory} />
      </span>
      <span className="cell long wide-only mono">{workspace?.branch}</span>
      <span className="cell short right">{workspace && <WorkStat workspace={workspace} />}</span>
      <span className="cell short right wide-only">{cost(minion)}</span>
      <Menu label={`Actions for ${minion.name}`} items={minionMenu(project, minion)} />
    </li>
  );
});

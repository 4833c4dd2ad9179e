/** What a project needs before its workspaces arrive ready: `minionry init` and `minionry trust`. */

import { Button } from "@radix-ui/themes";
import { useQuery } from "@tanstack/react-query";
import { PackageOpen, ShieldQuestionMark } from "lucide-react";
import { answer, api } from "../api/client";
import { host } from "../api/host";
import { useTrust } from "../api/lists";
import { queries, useAction } from "../api/live";
import type { Project, Schema } from "../api/types";
import { usePreferences } from "../shell/preferences";
import { visible } from "../ui/format";
import { Plain } from "../ui/Plain";
import { dismiss } from "./needs";
import "./overview.css";

const CONFIG = ".minionry/config.toml";

/** For wherever a workspace is about to be made. It is nothing once the project is ready. */
export function Readiness({ project }: { project: Project }) {
  const commands = useTrust(project).data?.waiting ?? [];
  const key = `${project.id} proposal`;
  const declined = usePreferences(({ dismissed }) => dismissed.includes(key));
  const { data: proposal } = useQuery({
    queryKey: ["proposal", project.id],
    queryFn: () => answer(api.POST("/api/init", { body: { project: project.path } })),
    staleTime: 0,
    enabled: !declined,
  });
  const offered = !declined && proposal?.setup && CONFIG in proposal.files && proposal;
  if (!commands.length && !offered) return null;
  return (
    <ul className="rows needs">
      {offered ? (
        <Proposal project={project} proposal={offered} decline={() => dismiss(key)} />
      ) : (
        <Trust project={project} commands={commands} />
      )}
    </ul>
  );
}

function Proposal(props: { project: Project; proposal: Schema<"Proposal">; decline: () => void }) {
  const { project, proposal, decline } = props;
  const writing = useAction(async () => {
    const { files } = await answer(api.POST("/api/init", { body: { project: project.path, write: true } }));
    host.notify("info", `Wrote ${Object.keys(files).join(" and ")}, to commit`);
    await queries.invalidateQueries({ queryKey: ["trust", project.id] });
    await queries.invalidateQueries({ queryKey: ["proposal", project.id] });
  });
  const lines = Object.entries({ setup: proposal.setup, check: proposal.check, copy: proposal.include.join(" ") });
  return (
    <li>
      <PackageOpen />
      <div className="about">
        <strong>Workspaces start without dependencies, and land unchecked</strong>
        <Plain text={lines.flatMap(([kind, text]) => (text ? `${kind}: ${visible(text)}` : [])).join("\n")} />
      </div>
      <div className="buttons">
        <Button type="button" size="1" loading={writing.isPending} onClick={() => writing.mutate()}>
          Use these
        </Button>
        <Button type="button" size="1" variant="soft" color="gray" onClick={decline}>
          Dismiss
        </Button>
      </div>
    </li>
  );
}

export function Trust({ project, commands }: { project: Project; commands: Schema<"Grant">[] }) {
  const approve = Object.fromEntries(commands.map(({ kind, text }) => [kind, text]));
  const trusting = useAction(() => answer(api.POST("/api/trust", { body: { project: project.path, approve } })));
  return (
    <li>
      <ShieldQuestionMark />
      <div className="about">
        <strong>This project's commands run only once you trust them</strong>
        <Plain text={commands.map(({ kind, text }) => `${kind}: ${visible(text)}`).join("\n")} />
      </div>
      <div className="buttons">
        <Button type="button" size="1" loading={trusting.isPending} onClick={() => trusting.mutate()}>
          Trust
        </Button>
      </div>
    </li>
  );
}

/** The keyboard: shortcuts, and a palette that finds anything and shows them. */

import { Kbd } from "@radix-ui/themes";
import { Command } from "cmdk";
import { Bot, FolderGit2, FolderPlus, GitBranch, type LucideIcon, Play, Plus, SquareTerminal } from "lucide-react";
import { useHotkeys } from "react-hotkeys-hook";
import { useMinions, useProjects, useTerminals, useWorkspaces } from "../api/lists";
import type { Project } from "../api/types";
import { newTerminal } from "../overview/actions";
import { createMinion } from "../overview/CreateMinion";
import { openProject } from "../overview/FolderBrowser";
import { runTasks } from "../overview/RunTasks";
import { type Close, Frame, isDialogShown, show } from "../ui/dialogs";
import { lastPart } from "../ui/format";
import { linkTo, navigate, pageOf, PAGES } from "./places";

interface Entry {
  title: string;
  icon: LucideIcon;
  act: () => void;
  keys?: string;
  aside?: string;
}

function commands(project?: Project): Entry[] {
  const always = [{ title: "Open a project", icon: FolderPlus, act: openProject }];
  if (!project) return always;
  return [
    ...(project.git_directory ? [{ title: "Run tasks", icon: Play, keys: "r", act: () => runTasks(project) }] : []),
    { title: "Create minion", icon: Plus, keys: "c", act: () => createMinion(project) },
    { title: "New terminal", icon: SquareTerminal, act: () => newTerminal(project) },
    ...PAGES.map(({ title, icon, key, path }) => ({
      title,
      icon,
      keys: `g>${key}`,
      act: () => navigate(pageOf(project.id, path)),
    })),
    ...always,
  ];
}

export function openPalette(project?: Project) {
  void show((close) => <Palette project={project} close={close} />);
}

function step(by: number) {
  const rows = [...document.querySelectorAll<HTMLElement>("main .row a.main")];
  const at = rows.findIndex((row) => row.closest(".row")?.contains(document.activeElement));
  rows[Math.max(0, Math.min(rows.length - 1, at + by))]?.focus();
}

function Shortcut({ keys, act }: { keys: string; act: () => void }) {
  const everywhere = keys.startsWith("mod+");
  useHotkeys(keys, act, {
    useKey: keys === "/",
    preventDefault: true,
    enableOnFormTags: everywhere,
    ignoreEventWhen: ({ target }) =>
      isDialogShown() || Boolean((target as Element).closest?.(".xterm, [role=menu], [role=listbox]")),
  });
  return null;
}

export function Shortcuts({ project }: { project?: Project }) {
  const all = [
    ...commands(project),
    ...["mod+k", "/"].map((keys) => ({ keys, act: () => openPalette(project) })),
    { keys: "j", act: () => step(1) },
    { keys: "k", act: () => step(-1) },
  ];
  return all.map(({ keys, act }) => keys && <Shortcut key={keys} keys={keys} act={act} />);
}

function Palette({ project, close }: { project?: Project; close: Close<never> }) {
  const projects = useProjects().data ?? [];
  const names = new Map(projects.map(({ id, path }) => [id, lastPart(path)]));
  const things = (
    kind: "minion" | "workspace" | "terminal",
    icon: LucideIcon,
    all: { id: string; project: string; name: string }[] = [],
  ) =>
    all.map((each) => ({
      title: each.name,
      icon,
      aside: names.get(each.project),
      act: () => navigate(linkTo(kind, each)),
    }));
  const groups: Record<string, Entry[]> = {
    Commands: commands(project),
    Minions: things("minion", Bot, useMinions().data),
    Terminals: things("terminal", SquareTerminal, useTerminals().data),
    Workspaces: things("workspace", GitBranch, useWorkspaces().data),
    Projects: projects.map(({ id, path }) => ({
      title: lastPart(path),
      icon: FolderGit2,
      aside: path,
      act: () => navigate(pageOf(id)),
    })),
  };
  return (
    <Frame title="Search" close={close} width={560} bare>
      <Command
        label="Search"
        className="picker"
        filter={(_, typed, words) => Number(words?.[0]?.toLowerCase().includes(typed.trim().toLowerCase()))}
      >
        <Command.Input placeholder="Find a minion, a workspace or a command" />
        <Command.List>
          {Object.entries(groups).map(
            ([heading, entries]) =>
              entries.length > 0 && (
                <Command.Group key={heading} heading={heading}>
                  {entries.map((entry, index) => (
                    <Command.Item
                      key={index}
                      value={heading + index}
                      keywords={[entry.title]}
                      onSelect={() => {
                        close();
                        entry.act();
                      }}
                    >
                      <entry.icon /> <span className="clip">{entry.title}</span>
                      <span className="aside clip">
                        {entry.aside}
                        {entry.keys?.split(">").map((key) => (
                          <Kbd key={key} size="1" ml="1">
                            {key}
                          </Kbd>
                        ))}
                      </span>
                    </Command.Item>
                  ))}
                </Command.Group>
              ),
          )}
        </Command.List>
        <Command.Empty>Nothing matches.</Command.Empty>
      </Command>
    </Frame>
  );
}

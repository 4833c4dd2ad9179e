/** What needs the user, in every project, the most pressing first. */

import { useQueries, type UseQueryResult } from "@tanstack/react-query";
import { useMemo } from "react";
import { requested } from "../api/approvals";
import {
  conflictsOf,
  useExecutions,
  useInbox,
  useLandings,
  useMinions,
  useProjects,
  useWorkspaces,
} from "../api/lists";
import type { Approval, Comm, Minion, Schema } from "../api/types";
import { linkTo, pageOf } from "../shell/places";
import { usePreferences } from "../shell/preferences";

export interface Need {
  key: string;
  project: string;
  kind: "approval" | "comm" | "conflict" | "failure";
  title: string;
  detail: string;
  link: string;
  approval?: Approval;
  comm?: Comm;
  /** It is over, and only the user can say that it has been dealt with. */
  dismissible?: boolean;
}

const MOST_DISMISSED = 500;

export function dismiss(key: string) {
  usePreferences.setState(({ dismissed }) => ({ dismissed: [...dismissed, key].slice(-MOST_DISMISSED) }));
}

function approvals(minion: Minion): Need[] {
  return minion.approvals.map((approval) => {
    const { verb, what } = requested(approval);
    const about = { title: `${minion.name} wants to ${verb}`, detail: what, link: linkTo("minion", minion) };
    return { key: approval.id, project: minion.project, kind: "approval", approval, ...about };
  });
}

function unread(comm: Comm): Need {
  const title = `${comm.sender_name} ${comm.type === "question" ? "asks" : comm.summary || "says"}`;
  const link = pageOf(comm.project, "/comms");
  return { key: `comm ${comm.id}`, project: comm.project, kind: "comm", title, detail: comm.content, link, comm };
}

function conflict(project: string, { workspaces, files }: Schema<"Conflict">): Need {
  const title = `${workspaces[0]} conflicts with ${workspaces[1]}`;
  return {
    key: `${project} ${title}`,
    project,
    kind: "conflict",
    title,
    detail: files.join(", "),
    link: pageOf(project, "/conflicts"),
  };
}

function failure(thing: { project: string }, key: string, title: string, detail: string | null, link: string): Need {
  return { key, project: thing.project, kind: "failure", title, detail: detail ?? "", link, dismissible: true };
}

function pictures(results: UseQueryResult<Schema<"Picture">>[]) {
  return {
    conflicts: results.map(({ data }) => data?.conflicts ?? []),
    drawing: results.some(({ isPending }) => isPending),
  };
}

/** They are `loading` until everything that they come from has been read once. */
export function useNeeds(): { needs: Need[]; loading: boolean } {
  const lists = [useProjects(), useMinions(), useWorkspaces(), useInbox(), useLandings(), useExecutions()] as const;
  const [
    { data: projects },
    { data: minions },
    { data: workspaces },
    { data: inbox },
    { data: landings },
    { data: executions },
  ] = lists;
  const dismissed = usePreferences((preferences) => preferences.dismissed);
  const watched = useMemo(() => {
    const used = new Set([...(minions ?? []), ...(workspaces ?? [])].map(({ project }) => project));
    return (projects ?? []).filter(({ id, git_directory }) => git_directory && used.has(id));
  }, [projects, minions, workspaces]);
  const { conflicts, drawing } = useQueries({
    queries: watched.map((project) => conflictsOf(project, false)),
    combine: pictures,
  });

  const needs = useMemo(() => {
    const there = new Set(workspaces?.map(({ id }) => id));
    const latestLandings = new Map(landings?.toReversed().map((each) => [`${each.project} ${each.name}`, each]));
    const latestExecutions = new Map(executions?.toReversed().map((each) => [`${each.project} ${each.name}`, each]));
    const all = [
      ...(minions ?? []).flatMap(approvals),
      ...(inbox ?? []).toSorted((a, b) => Number(b.type === "question") - Number(a.type === "question")).map(unread),
      ...watched.flatMap(({ id }, index) => (conflicts[index] ?? []).map((each) => conflict(id, each))),
      ...(minions ?? [])
        .filter(({ state }) => state === "failed" || state === "paused")
        .map((each) => ({
          ...failure(
            each,
            `${each.id} ${each.state}`,
            `${each.name} ${each.state === "failed" ? "failed" : "is paused"}`,
            each.error,
            linkTo("minion", each),
          ),
          dismissible: false,
        })),
      ...[...latestLandings.values()]
        .filter((each) => each.status === each.failure && (!each.workspace || there.has(each.workspace)))
        .map((each) => failure(each, each.id, `${each.name} did not land`, each.error, pageOf(each.project, "/queue"))),
      ...[...latestExecutions.values()]
        .filter(({ status }) => status === "failed")
        .map((each) => {
          const failed = Object.keys(each.taskStatuses).filter((id) => each.taskStatuses[id] === "failed");
          const link = pageOf(each.project, `/studio/${each.executionId}`);
          const detail = each.error ?? `Failed: ${failed.join(", ")}`;
          return failure(each, `${each.executionId} ${each.round}`, `The workflow ${each.name} failed`, detail, link);
        }),
      ...(workspaces ?? [])
        .filter(({ flags }) => flags.length)
        .map((each) =>
          failure(
            each,
            `${each.id} away`,
            `The folder of ${each.name} is ${each.flags[0]}`,
            each.path,
            linkTo("workspace", each),
          ),
        ),
    ];
    return all.filter(({ key }) => !dismissed.includes(key));
  }, [minions, workspaces, inbox, landings, executions, watched, conflicts, dismissed]);
  return { needs, loading: drawing || lists.some(({ isPending }) => isPending) };
}

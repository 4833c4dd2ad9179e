/** What Studio is editing in one project. It is stored as it changes, so a reload loses neither a draft nor a run. */

import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";
import type { Project } from "../api/types";
import { BLANK, exactly, type Workflow } from "./workflow";

export interface Source {
  /** From the top of the project. */
  file: string;
  version: string;
}

interface Draft {
  /** It tells one opened workflow from the next, whatever names they are saved under. */
  document: number;
  workflow: Workflow;
  source?: Source;
  /** Whether there is anything that no file or execution has. */
  unsaved: boolean;
}

interface State extends Draft {
  past: Draft[];
  future: Draft[];
  execution?: string;
  starting?: boolean;
  selected?: number;
  /** Counts the times when the canvas should show everything afresh. */
  views: number;
  options: { agent: string; jobs: string; distributed?: boolean };
}

const MOST_STEPS = 200;
const TYPING_PAUSE_MS = 1000;

function makeEditor(project: Project) {
  const blank: State = {
    document: 0,
    workflow: BLANK,
    unsaved: false,
    past: [],
    future: [],
    views: 0,
    options: { agent: "", jobs: "" },
  };
  const draft = ({ document, workflow, source, unsaved }: State): Draft => ({ document, workflow, source, unsaved });
  const name = `minionry.studio.${project.path}`;
  const use = create<State>()(
    persist(() => blank, {
      name,
      storage: createJSONStorage(() => localStorage, { reviver: exactly }),
      partialize: (state) => ({ ...draft(state), execution: state.execution, options: state.options }),
      merge: (stored, state) => ({ ...state, source: undefined, execution: undefined, ...(stored as Draft) }),
    }),
  );
  // Tabs share the one stored draft, and one that was behind would overwrite it.
  addEventListener("storage", ({ key }) => void (key === name && use.persist.rehydrate()));
  const remembered = (state: State) => ({ past: [...state.past, draft(state)].slice(-MOST_STEPS), future: [] });
  let last = { field: "", at: 0 };

  function step(from: "past" | "future", to: "past" | "future") {
    const state = use.getState();
    const wanted = state[from].at(-1);
    if (!wanted) return;
    last.field = "";
    // The file may have been saved since, and a save must know the version that is there now.
    const now = wanted.document === state.document ? { source: state.source, unsaved: true } : {};
    use.setState({
      ...wanted,
      ...now,
      [from]: state[from].slice(0, -1),
      [to]: [...state[to], draft(state)],
      execution: undefined,
    });
  }

  return {
    project,
    use,
    /** Keystrokes in one `field` are undone together. */
    edit(change: (workflow: Workflow) => Workflow, field = "") {
      const state = use.getState();
      const typing = field && field === last.field && Date.now() - last.at < TYPING_PAUSE_MS;
      last = { field, at: Date.now() };
      const execution = field === "position" ? state.execution : undefined;
      use.setState({
        workflow: change(state.workflow),
        unsaved: true,
        execution,
        ...(typing ? {} : remembered(state)),
      });
    },
    open(workflow: Workflow, rest: Partial<State> = {}) {
      const fresh = {
        document: Math.random(),
        source: undefined,
        unsaved: false,
        execution: undefined,
        selected: undefined,
      };
      use.setState((state) => ({ workflow, ...fresh, views: state.views + 1, ...remembered(state), ...rest }));
    },
    undo: () => step("past", "future"),
    redo: () => step("future", "past"),
    select: (selected?: number) => use.setState({ selected }),
  };
}

export type Editor = ReturnType<typeof makeEditor>;

const editors = new Map<string, Editor>();

export function editorOf(project: Project) {
  if (!editors.has(project.path)) editors.set(project.path, makeEditor(project));
  return editors.get(project.path)!;
}

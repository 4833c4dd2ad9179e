import { Component, type ReactNode } from "react";
import { Pending } from "./parts";

/** What cannot be drawn must not take the rest of the page with it. A new `attempt` tries again. */
export class Boundary extends Component<{ attempt?: unknown; instead?: ReactNode; children: ReactNode }> {
  state: { error?: Error; attempt?: unknown } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  static getDerivedStateFromProps({ attempt }: { attempt?: unknown }, state: { attempt?: unknown }) {
    return attempt === state.attempt ? null : { attempt, error: undefined };
  }

  render() {
    const { error } = this.state;
    return error ? (this.props.instead ?? <Pending query={{ error }} />) : this.props.children;
  }
}

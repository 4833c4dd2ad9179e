/** Line comments that have not been sent. They outlast a change of page and a reload. */

import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";
import type { Schema } from "../api/types";

export type Comment = Schema<"LineComment">;

/** Line numbers mean something only in one state of the files, so the review stays at that state until it is sent. */
export interface Draft {
  review: Schema<"Review">;
  comments: Comment[];
}

export const useDrafts = create<Record<string, Draft | undefined>>()(
  persist(() => ({}), { name: "minionry.reviews", storage: createJSONStorage(() => sessionStorage) }),
);

export function samePlace(one: Omit<Comment, "text">, other: Omit<Comment, "text">) {
  return one.path === other.path && one.line === other.line && one.side === other.side;
}

/** A comment without text is taken away. */
export function putComment(of: string, review: Draft["review"], place: Omit<Comment, "text">, text?: string) {
  const known = useDrafts.getState()[of]?.comments ?? [];
  const at = known.findIndex((each) => samePlace(each, place));
  const comments = known.toSpliced(at < 0 ? known.length : at, 1, ...(text === undefined ? [] : [{ ...place, text }]));
  useDrafts.setState({ [of]: comments.length ? { review, comments } : undefined });
}

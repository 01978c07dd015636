// What the server and the page say to each other. All text in it is from people, models or files, and is not sanitised.
import type { Failure, Request } from "../daemon/frames.ts"
import type { Event } from "../delegation/Event.ts"
import type { Outcome } from "../delegation/Result.ts"
import type { Mail } from "../delegation/records.ts"
import type { Step } from "../delegation/Steps.ts"
import type { Usage } from "../delegation/Usage.ts"
import type { Diff } from "../delegation/Workspace.ts"

export interface Summary {
  readonly id: string
  /** Its first prompt, or what its first worker was for. */
  readonly title: string
  /** Milliseconds since 1970. */
  readonly active_at: number
  /** `open` has an owner and no turn, and `asking` waits for a person. */
  readonly state: "closed" | "open" | "running" | "asking" | "damaged" | "gone"
  /** Why it cannot be read, or why its owner cannot be asked. */
  readonly problem?: string | undefined
  /** Absent when it cannot be read. */
  readonly workspace?: string
  readonly tier?: string
  /** A pid. */
  readonly owner?: number | string | undefined
  /** When the root's turn began, if it has one. */
  readonly turn_started_at?: number | undefined
  readonly usage: Usage
  readonly workers: number
}

export interface Listing {
  readonly home: string
  readonly total: number
  readonly sessions: ReadonlyArray<Summary>
  /** Why older sessions are left out: the limit, or a search that goes further when it is asked for again. */
  readonly rest: "none" | "more" | "unsearched"
}

/** A snapshot replaces all that the page knew of the session. */
export type Update =
  | Event
  | { readonly type: "snapshot"; readonly events: ReadonlyArray<Event> }
  | { readonly type: "summary"; readonly summary: Summary }

/** What is stored about the latest turn of the root or of a worker, with the steps of all its turns. */
export interface Detail {
  readonly turn: number
  readonly prompt: string | undefined
  readonly answer: string | undefined
  /** Without its answer. */
  readonly outcome: Outcome | undefined
  readonly steps: ReadonlyArray<Step>
  readonly mail: ReadonlyArray<Mail>
}

export interface Changes extends Omit<Diff, "patch"> {
  readonly turn: number
  /** Absent when it is too large to show. */
  readonly patch: string | undefined
  readonly undone: boolean
  readonly has_snapshots: boolean
}

export const orderTypes = ["cancel", "send", "answer", "apply", "undo"] as const

/** The daemon's frames that the page may send. */
export type Order = Request<(typeof orderTypes)[number]>

/** The body of any reply that is not 200. */
export type { Failure }

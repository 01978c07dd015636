import type { Grant } from "./Grant.ts"
import type { Tokens } from "./Usage.ts"
import type { Line, Worker } from "./Worker.ts"

/** Who an event is from. Only a worker has `worker`, `path` and, once it has a slot, `label`. */
export type Origin = {
  /** The root session. */
  readonly session_id: string
  readonly worker?: string | undefined
  readonly path?: Line | undefined
  /** As in the log, such as `[sub-1]`. */
  readonly label?: string | undefined
}

type Of<Type extends string, Fields> = Readonly<{ type: Type } & Fields>

export type Streamed =
  | Of<"delta", { text: string }>
  /** The request failed and is tried again, so this round's text so far is void. */
  | Of<"retry", { attempt: number; reason: string; delay_ms: number }>

export type Question = Of<"question", { question_id: string; text: string; grant?: Grant | undefined }>

export type Happening =
  | Streamed
  | Question
  | Of<"answered", { question_id: string; outcome: "answered" | "lapsed" }>
  | Of<"usage", Tokens>
  /** `arguments` and `output` are clipped. */
  | Of<"tool_start", { call_id: string; tool: string; arguments: string }>
  /** `exit_code` is that of a command which ran to its end. The call has not `failed`, whatever it is. */
  | Of<"tool_end", { call_id: string; tool: string; failed: boolean; output: string; exit_code?: number | undefined }>
  /** A worker's row, as it is now. */
  | Of<"worker", { row: Worker }>

/** Something that happened in a root session or below it. Its text comes from models and tools, and is not sanitised. */
export type Event = Origin & Happening

/** Called in the middle of a turn, so it must be quick, and must not throw. */
export type Listener = (event: Event) => void

export const originOf = (rootId: string, line: Line, sessionId: string | undefined): Origin =>
  line.length === 0
    ? { session_id: rootId }
    : { session_id: rootId, worker: line.at(-1), path: line, label: sessionId && `[sub-${sessionId.at(-1)}]` }

import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type { InvalidArguments } from "./Arguments.ts"
import type { Streamed } from "./Event.ts"
import type { Fact } from "./Evidence.ts"
import type { BudgetExhausted, StorageFailed } from "./errors.ts"
import type { Grant } from "./Grant.ts"
import type { Message, ToolCall } from "./Message.ts"
import type { Role } from "./Role.ts"
import type { Tier } from "./Tier.ts"
import type { BoundTool } from "./Tool.ts"
import type { Tokens } from "./Usage.ts"
import type { TurnId } from "./Workspace.ts"

export interface Session {
  readonly id: string
  /** The session's own directory. Its children's slots are under it. */
  readonly dir: string
  /** 0 for an ordinary session, and one more for each delegation. */
  readonly depth: number
  readonly tier: Tier
  /** The project that its tools act on. A result names it. */
  readonly workspace?: string | undefined
}

/** A session in a slot. Its `dir` is also its cwd. */
export interface ChildSession extends Session {
  readonly parentId: string
  readonly workerId: string
}

/** Any error will do. Its message is what the parent reads. */
export interface HostError {
  readonly message: string
  /** For the log, which never has the message: the kind of failure, and a provider's HTTP status. */
  readonly kind?: unknown
  readonly status?: unknown
}

export interface Round {
  /** The history to send, which now ends with any messages that were waiting. */
  readonly messages: ReadonlyArray<Message>
  /** A limit has been reached: offer no tools, and end the turn with this round's text. */
  readonly last: boolean
}

/** What it takes to act in a session. */
export interface Acting {
  readonly session: Session
  /** The turns that this one runs under, outermost first, and then itself. What it changes counts for each. A turn in a private copy is the outermost. */
  readonly trail: ReadonlyArray<TurnId>
  readonly role: Role | undefined
  /** What a person has granted this turn so far. Read it before each tool call. */
  readonly grants: () => ReadonlyArray<Grant>
  /** Adds to the evidence that the parent receives. */
  readonly witness: (fact: Fact) => Effect.Effect<void>
}

/** All that a host needs to work one prompt. A host that keeps its own history can read `prompt` alone. */
export interface Turn extends Acting {
  /** What has been said since the last reply. On a correction or a follow-up, that is not the task. */
  readonly prompt: string
  /** Everything so far, ending with what `prompt` says. A resumed worker's earlier turns are in it. */
  readonly history: ReadonlyArray<Message>
  /** The model that this worker started on, if one was named. */
  readonly model: string | undefined
  /** When the turn will be stopped, in milliseconds on Effect's clock. A root's has no such time. */
  readonly deadline?: number | undefined
  /** The subagent tools that this session may call. */
  readonly tools: ReadonlyArray<BoundTool>
  /** Run it before each model request, when every tool call so far has its result. */
  readonly nextRound: Effect.Effect<Round, StorageFailed | BudgetExhausted>
  /** Adds a reply or a tool result to the history. */
  readonly record: (message: Message) => Effect.Effect<void, StorageFailed>
  /** Says that a recorded tool call starts now, so that its step is stored first, and timed alone. */
  readonly begin: (call: ToolCall) => Effect.Effect<void, StorageFailed>
  /** Replaces the history with a shorter one. */
  readonly compact: (messages: ReadonlyArray<Message>) => Effect.Effect<void, StorageFailed>
  /** Call it once for each model request, even one that failed. */
  readonly reportUsage: (tokens: Tokens) => Effect.Effect<void>
  /** Shows listeners the reply as it streams. */
  readonly emit: (happening: Streamed) => void
}

export interface Reply {
  /** The final text alone, without the narration of earlier rounds. */
  readonly answer: string
  readonly stop?: "output_limit" | "stuck" | undefined
}

/** A turn that has answered, for the host to draw notes from. */
export interface Reflection extends Pick<Turn, "session" | "model" | "reportUsage"> {
  /** What that turn added to the history. */
  readonly messages: ReadonlyArray<Message>
  /** The object that `runTurn` gave last, with whatever else the host put in it. */
  readonly reply?: Reply | undefined
  readonly childNotes: ReadonlyArray<string>
}

/** Says what is wrong with a value, or returns undefined when it meets the schema. */
export type OutputCheck = (value: unknown) => string | undefined

/** What a daemon provides so that its sessions can delegate. */
export class SessionHost extends Context.Tag("effect-subagent/SessionHost")<
  SessionHost,
  {
    /** Reads a session's metadata, or returns undefined when there is no such session. */
    readonly get: (id: string) => Effect.Effect<Session | undefined, HostError>
    /** Refuses when the directory or the index entry exists. */
    readonly create: (child: ChildSession) => Effect.Effect<void, HostError>
    /** Removes the directory, and the index entries of the session and all its descendants. Idempotent. */
    readonly delete: (session: Pick<Session, "id" | "dir">) => Effect.Effect<void, HostError>
    /**
     * Works the prompt to an answer. When interrupted, it must not return until all its work has stopped.
     * It runs again in the same session when a message arrives late or the answer needs correcting.
     */
    readonly runTurn: (turn: Turn) => Effect.Effect<Reply, HostError>
    /**
     * Its effect runs after the answer has been handed over, and gives notes worth keeping. Make its writes uninterruptible.
     * The function itself can be called earlier, and returns no effect for a turn that is not worth reflecting on.
     */
    readonly reflect?: ((turn: Reflection) => Effect.Effect<string | undefined, HostError> | undefined) | undefined
    /**
     * Removes what the host keeps for a worker that is being deleted, and for its descendants. `line` is the worker
     * ids from the root down to it. If it fails, the worker stays.
     */
    readonly forget?: ((rootId: string, line: ReadonlyArray<string>) => Effect.Effect<void, HostError>) | undefined
    /** Runs a command in the session's sandbox, and stops it when interrupted. Without it, `subagent` does not take `verify`. */
    readonly runCheck?:
      | ((
          turn: Acting,
          command: string
        ) => Effect.Effect<{ readonly exit_code: number | null; readonly output: string }, HostError>)
      | undefined
    /**
     * Says exactly what a grant would open, before a person is asked for it, or fails with why it cannot be had.
     * Unless `mayWiden` is set, it must stay within the operator's tier. Without it, nothing can be granted.
     */
    readonly vetGrant?:
      | ((session: Session, grant: Grant, mayWiden: boolean) => Effect.Effect<Grant, HostError>)
      | undefined
    /** The roles that a session can ask for. */
    readonly roles?: ((session: Session) => Effect.Effect<ReadonlyArray<Role>>) | undefined
    /** Without it, `subagent` does not take `output_schema`. */
    readonly compileSchema?: ((schema: unknown) => Effect.Effect<OutputCheck, InvalidArguments>) | undefined
  }
>() {}

export type Host = Context.Tag.Service<SessionHost>

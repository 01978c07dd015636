import * as Schema from "@effect/schema/Schema"
import type { InvalidSettings } from "../config/Settings.ts"
import type { StorageFailed } from "../delegation/errors.ts"

export class DaemonRunning extends Schema.TaggedError<DaemonRunning>()("DaemonRunning", {
  home: Schema.String,
  pid: Schema.Number
}) {
  override get message(): string {
    return `Process ${this.pid} already serves ${this.home}. Use that daemon, stop it, or set another SUBAGENT_HOME.`
  }
}

export class CannotListen extends Schema.TaggedError<CannotListen>()("CannotListen", {
  host: Schema.String,
  port: Schema.Number,
  reason: Schema.String
}) {
  override get message(): string {
    return `Cannot listen on port ${this.port} of ${this.host}: ${this.reason}. Choose another, or leave it out to get a free one.`
  }
}

export type DaemonError = DaemonRunning | CannotListen | InvalidSettings | StorageFailed

export class OwnerUnreachable extends Schema.TaggedError<OwnerUnreachable>()("OwnerUnreachable", {
  pid: Schema.Number,
  reason: Schema.String
}) {
  override get message(): string {
    return `The session's owner, process ${this.pid}, did not answer: ${this.reason}. Try again, or stop that process.`
  }
}

export class BadFrame extends Schema.TaggedError<BadFrame>()("BadFrame", { problem: Schema.String }) {
  override get message(): string {
    return `Bad frame: ${this.problem}. Correct it and send it again.`
  }
}

export class Unauthorized extends Schema.TaggedError<Unauthorized>()("Unauthorized", { problem: Schema.String }) {
  override get message(): string {
    return `${this.problem} Connect again, and first send {"type":"auth","token":...} with the token in daemon.json or its --token-file.`
  }
}

export class NoTask extends Schema.TaggedError<NoTask>()("NoTask", { sessionId: Schema.String }) {
  override get message(): string {
    return `This daemon has no running or recent task of session ${this.sessionId}. \`subagent show\` reads what is stored.`
  }
}

export class ShuttingDown extends Schema.TaggedError<ShuttingDown>()("ShuttingDown", {}) {
  override get message(): string {
    return "The daemon is shutting down. Send this again once it has been restarted."
  }
}

export class QueueFull extends Schema.TaggedError<QueueFull>()("QueueFull", {
  running: Schema.Number,
  waiting: Schema.Number
}) {
  override get message(): string {
    return `The queue is full, with ${this.running} running and ${this.waiting} waiting, so the task was not stored. Send it again later, or raise max_tasks or max_queued.`
  }
}

export class TaskIdUsed extends Schema.TaggedError<TaskIdUsed>()("TaskIdUsed", { by: Schema.String }) {
  override get message(): string {
    return `This task_id has been used by ${this.by}. Nothing was run. Give new work a new task_id.`
  }
}

export class TaskInterrupted extends Schema.TaggedError<TaskInterrupted>()("TaskInterrupted", {
  sessionId: Schema.String
}) {
  override get message(): string {
    return `The daemon died while this task ran, so it may have done part of its work, and is not run again. To go on, send a new task to session ${this.sessionId}.`
  }
}

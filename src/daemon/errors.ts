import * as Schema from "@effect/schema/Schema"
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
  port: Schema.Number,
  reason: Schema.String
}) {
  override get message(): string {
    return `Cannot listen on port ${this.port}: ${this.reason}. Choose another, or leave it out to get a free one.`
  }
}

export type DaemonError = DaemonRunning | CannotListen | StorageFailed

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
    return `${this.problem} Connect again, and first send {"type":"auth","token":...} with the token in daemon.json.`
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

import * as Schema from "@effect/schema/Schema"

export class TaskAbandoned extends Schema.TaggedError<TaskAbandoned>()("TaskAbandoned", {
  sessionId: Schema.String,
  deaths: Schema.Number
}) {
  override get message(): string {
    return `${this.deaths} nodes died while they ran this task, so it is not continued again. See what it did with: subagent show --steps ${this.sessionId}`
  }
}

export class OutcomeUnknown extends Schema.TaggedError<OutcomeUnknown>()("OutcomeUnknown", {
  sessionId: Schema.String
}) {
  override get message(): string {
    return `The node that had session ${this.sessionId} was lost during this request, which may or may not have had its effect. Look with \`subagent show\` before you send it again.`
  }
}

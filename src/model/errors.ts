import * as Schema from "@effect/schema/Schema"

const fields = {
  model: Schema.String,
  /** The kind of failure in one word, such as `denied` or `stalled`. Safe to log, as is `status`. */
  kind: Schema.String,
  /** The HTTP status, if the response had one that refused the request. */
  status: Schema.optional(Schema.Number),
  /** The provider's own words, without the key. They can quote the prompt, so keep them and `message` out of logs. */
  detail: Schema.String
}

/** The provider refused the request as too long. It is never retried: shorten the history and ask again. */
export class ContextOverflow extends Schema.TaggedError<ContextOverflow>()("ContextOverflow", {
  ...fields,
  /** In tokens, if it is known. */
  window: Schema.optional(Schema.Number)
}) {
  override get message(): string {
    const window = this.window === undefined ? "" : `, whose context window is ${this.window} tokens`
    return `The request is too long for ${this.model}${window}: ${this.detail} Shorten it, or use a larger window: Ollama takes one from context_tokens, and llama.cpp from -c.`
  }
}

export class ModelFailed extends Schema.TaggedError<ModelFailed>()("ModelFailed", {
  ...fields,
  /** `kind` and `status` in words. Safe to log. */
  reason: Schema.String,
  advice: Schema.String,
  attempts: Schema.Number
}) {
  override get message(): string {
    const attempts = this.attempts > 1 ? ` after ${this.attempts} attempts` : ""
    return `${this.model} failed${attempts}: ${this.reason}. ${this.detail === "" ? "" : `${this.detail} `}${this.advice}`
  }
}

export class ModelNotConfigured extends Schema.TaggedError<ModelNotConfigured>()("ModelNotConfigured", {
  problem: Schema.String,
  fix: Schema.String
}) {
  override get message(): string {
    return `${this.problem}. ${this.fix}.`
  }
}

export type ModelError = ContextOverflow | ModelFailed | ModelNotConfigured

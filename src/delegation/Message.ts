import * as Schema from "@effect/schema/Schema"

/** `arguments` is the text the model wrote, which need not be JSON. */
export const ToolCall = Schema.Struct({ id: Schema.String, name: Schema.String, arguments: Schema.String })
export type ToolCall = typeof ToolCall.Type

export const UserMessage = Schema.Struct({
  role: Schema.Literal("user"),
  text: Schema.String,
  /** The number of the queued message that this delivers. It is how a restart knows not to deliver it again. */
  mail: Schema.optional(Schema.Number),
  /** Set on text that the runtime wrote. Unlike a task or a steer, compaction may drop it. */
  note: Schema.optional(Schema.Boolean)
})
export type UserMessage = typeof UserMessage.Type

export const AssistantMessage = Schema.Struct({
  role: Schema.Literal("assistant"),
  text: Schema.String,
  calls: Schema.Array(ToolCall),
  /** JSON that the provider wants back on later requests, such as signed reasoning. Stored as it is. */
  provider: Schema.optional(Schema.Unknown)
})
export type AssistantMessage = typeof AssistantMessage.Type

/** `type` is a media type, and `data` is base64. */
export const Image = Schema.Struct({
  type: Schema.String,
  width: Schema.Number,
  height: Schema.Number,
  data: Schema.String
})
export type Image = typeof Image.Type

export const ToolMessage = Schema.Struct({
  role: Schema.Literal("tool"),
  callId: Schema.String,
  name: Schema.String,
  text: Schema.String,
  failed: Schema.Boolean,
  image: Schema.optional(Image)
})
export type ToolMessage = typeof ToolMessage.Type

/** One entry of a session's history, in no provider's shape. */
export const Message = Schema.Union(UserMessage, AssistantMessage, ToolMessage)
export type Message = typeof Message.Type

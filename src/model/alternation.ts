import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import type { Message } from "../delegation/Message.ts"
import type { Adapter } from "./Adapter.ts"
import { Failure } from "./Failure.ts"

const outOfTurn =
  /\b(must|should|to) alternate|unexpected role '?user|expected last role|(successive|consecutive) (user|messages)|user.{0,40}(after|follow).{0,20}\b(tool|user)\b/i

const bridge: Message = { role: "assistant", text: "Noted.", calls: [] }

/** A steer stays the user's own message, and no earlier message changes, so a cached prefix holds. */
const alternating = (messages: ReadonlyArray<Message>): ReadonlyArray<Message> =>
  messages.flatMap((message, index) =>
    message.role === "user" && index > 0 && messages[index - 1]?.role !== "assistant" ? [bridge, message] : [message]
  )

/** Some chat templates, such as Mistral's, take a user message only after a reply. Their first refusal teaches that. */
export const withAlternation = (adapter: Adapter): Adapter => {
  let isStrict = false
  return (request, listener) => {
    if (isStrict) return adapter({ ...request, messages: alternating(request.messages) }, listener)
    const adapt = (failure: Failure): Failure => {
      if (!outOfTurn.test(Redacted.value(failure.detail))) return failure
      if (alternating(request.messages).length === request.messages.length) return failure
      isStrict = true
      return new Failure("adapted", { status: failure.status })
    }
    return adapter(request, { ...listener, end: (outcome) => listener.end(Either.mapLeft(outcome, adapt)) })
  }
}

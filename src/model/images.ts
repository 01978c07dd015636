import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import type { Image, Message } from "../delegation/Message.ts"
import type { Adapter, ModelRequest, Outcome, Sent } from "./Adapter.ts"
import { Failure } from "./Failure.ts"

// Beyond 20 images, Anthropic takes only small ones. It takes 32 MB in a request, and others 20.
const maxImages = 20
const maxData = 16_000_000

const notes = {
  refused:
    "[You cannot see this image: the provider refused it. Either this model takes no images, or the file is damaged. Do without it, and say so.]",
  blind: "[You cannot see this image, as this model takes none. Do without it, and say so.]",
  dropped: "[This image is no longer shown. Read it again if you need it.]"
}

/** A server may drop an image in silence, and a model would then make one up. */
const caption = "If none follows, this model takes no images: say so, and do not guess."

const noted = (message: Sent, note: string): Sent => ({
  ...message,
  image: undefined,
  text: `${message.text}\n${note}`
})

export const hasImages = ({ messages }: ModelRequest): boolean => messages.some(({ image }) => image)

export const forTheBlind = (request: ModelRequest): ModelRequest => ({
  ...request,
  messages: request.messages.map((message) => (message.image ? noted(message, notes.blind) : message))
})

const imagesIn = (messages: ReadonlyArray<Sent>): Array<Image> => messages.flatMap(({ image }) => image ?? [])

/** The latest that fit in a request. Half go at a time, since each loss also loses the cached history. */
const latest = (images: ReadonlyArray<Image>): ReadonlyArray<Image> => {
  const kept: Array<Image> = []
  for (const image of images) {
    kept.push(image)
    while (kept.length > maxImages || kept.reduce((size, { data }) => size + data.length, 0) > maxData)
      kept.splice(0, Math.ceil(kept.length / 2))
  }
  return kept
}

/** Each image as a user's message, after the last result of its round. */
const afterResults = (messages: ReadonlyArray<Message>): ReadonlyArray<Sent> => {
  const waiting: Array<Sent> = []
  return messages.flatMap((message, index): ReadonlyArray<Sent> => {
    if (message.role !== "tool") return [message]
    const { image, ...result } = message
    if (image)
      waiting.push({ role: "user", text: `[Runtime] The image from call ${message.callId}. ${caption}`, image })
    return messages[index + 1]?.role === "tool" ? [result] : [result, ...waiting.splice(0)]
  })
}

/** Servers word this in too many ways to list, and llama.cpp calls it an error of its own. */
const mayBeAboutImages = ({ kind, detail }: Failure): boolean =>
  kind === "refused" || (kind === "server" && /image|multi-?modal|\bvision/i.test(Redacted.value(detail)))

/**
 * Few servers say which models take images, so they are sent. After a refusal the request goes again with a note in the
 * place of each new one. The history keeps them, for another model, and one damaged file does not blind this one.
 */
export const withImages = (adapter: Adapter, areInResults: boolean): Adapter => {
  const verdicts = new WeakMap<Image, "taken" | "refused">()
  return (request, listener) => {
    if (!hasImages(request)) return adapter(request, listener)
    const shown = latest(imagesIn(request.messages).filter((image) => verdicts.get(image) !== "refused"))
    const messages = request.messages.map((message): Sent => {
      const { image } = message
      if (image === undefined || shown.includes(image)) return message
      return noted(message, verdicts.get(image) === "refused" ? notes.refused : notes.dropped)
    })
    const learn = (outcome: Outcome): Outcome => {
      const untried = shown.filter((image) => verdicts.get(image) !== "taken")
      if (Either.isLeft(outcome) && (untried.length === 0 || !mayBeAboutImages(outcome.left))) return outcome
      for (const image of untried) verdicts.set(image, Either.isRight(outcome) ? "taken" : "refused")
      return Either.mapLeft(outcome, ({ status }) => new Failure("adapted", { status }))
    }
    return adapter(
      { ...request, messages: areInResults ? messages : afterResults(messages) },
      { ...listener, end: (outcome) => listener.end(learn(outcome)) }
    )
  }
}

import type { Message } from "../delegation/Message.ts"
import { isFork } from "../delegation/remarks.ts"
import type { Policy } from "../sandbox/Policy.ts"

const opening =
  "\n\n[Runtime] You are a worker. Your parent cannot answer questions and sees only your last message, so end with a full report: what you did, found and left undone. Your scratch folder is "

/** A root's instructions name its scratch. So do those of its forks, which must be the same to share its cache. */
export const rootScratchLine = (
  history: ReadonlyArray<Message>,
  { scratch, scratchesAbove }: Policy
): string | undefined =>
  scratchesAbove.length === 0 || history.filter(isFork).length >= scratchesAbove.length
    ? `Your scratch folder is ${scratchesAbove[0] ?? scratch}. A worker is told its own.`
    : undefined

/**
 * Tells a worker what it is and where its scratch is, in the message that began its work, so that it shares its
 * instructions with its root. The path is not stored with the history, since a home can be moved. A fork's history also
 * holds where its ancestors began, and those messages are sent as the ancestors sent them, for the sake of the cache.
 */
export const withScratch = (
  messages: ReadonlyArray<Message>,
  { scratch, scratchesAbove }: Policy
): ReadonlyArray<Message> => {
  if (scratchesAbove.length === 0) return messages
  const sent = [...messages]
  const scratches = [...scratchesAbove.slice(1), scratch]
  for (let index = sent.length - 1; index >= 0 && scratches.length > 0; index--) {
    const message = sent[index]
    if (message !== undefined && (index === 0 || isFork(message)))
      sent[index] = { ...message, text: `${message.text}${opening}${scratches.pop()}. It stays yours.` }
  }
  return sent
}

/** A message as it was before `withScratch`. */
export const withoutScratch = (text: string): string =>
  text.includes(opening) ? text.slice(0, text.lastIndexOf(opening)) : text

import type { Message } from "../delegation/Message.ts"

const opening = "\n\n[Runtime] Your scratch folder is "

/**
 * Makes the function that adds a worker's scratch to the first message of a request. The path is not stored with the
 * history, since a home can be moved. Each round gets the same message, so that its request extends the last one.
 */
export const withScratch = (scratch: string): ((messages: ReadonlyArray<Message>) => ReadonlyArray<Message>) => {
  const note = `${opening}${scratch}. It stays yours. To hand your parent a file, write it there and give its full path.`
  let task: { readonly stored: Message; readonly sent: Message } | undefined
  return (messages) => {
    const [stored] = messages
    if (stored === undefined) return messages
    if (task?.stored !== stored) task = { stored, sent: { ...stored, text: stored.text + note } }
    return messages.with(0, task.sent)
  }
}

/** A message as it was before `withScratch`. */
export const withoutScratch = (text: string): string =>
  text.includes(opening) ? text.slice(0, text.lastIndexOf(opening)) : text

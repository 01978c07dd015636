import * as Effect from "effect/Effect"
import type { StorageFailed } from "./errors.ts"
import type { Branch, Journal } from "./Journal.ts"
import { WorkerBranch } from "./Journal.ts"
import type { UserMessage } from "./Message.ts"
import { cut, forModel, type Outcome } from "./Result.ts"
import type { Mail } from "./records.ts"
import type { Transcript } from "./Transcript.ts"
import type { Caller } from "./Tree.ts"
import { addressOf } from "./Worker.ts"

/** How a parent is named to its workers. */
export const parentAddress = "parent"

/** The sender of a message that a person, and no session, sent. */
export const userAddress = "user"

export const outcomeText = (outcome: Outcome, turn: number): string => JSON.stringify(forModel(cut(outcome, turn)))

/** The text of a message in `to`'s mailbox. */
export const textOf = (
  journal: Journal,
  to: Branch,
  { from, turn = 0, text }: Mail
): Effect.Effect<string, StorageFailed> =>
  text !== undefined
    ? Effect.succeed(text)
    : Effect.map(
        to.workers.has(from) ? journal.outcome([...to.line, from], turn) : Effect.succeed(undefined),
        (outcome) =>
          outcome
            ? outcomeText(outcome, turn)
            : JSON.stringify({ id: from, deleted: true, message: "It was deleted, with its answer." })
      )

const senderOf = (to: Branch, { from, turn }: Mail): string => {
  if (from === parentAddress) return "Message from your parent"
  if (from === userAddress) return "Message from the user"
  const sender = (turn === undefined && to instanceof WorkerBranch ? to.parent : to).workers.get(from)
  const worker = sender === undefined ? from : addressOf(sender.row)
  return turn === undefined
    ? `Message from your sibling ${worker}, who wrote all that follows`
    : `Outcome of your worker ${worker}`
}

/** Each message is a history entry of its own, so the runtime's stamp is always its first line. */
const stamped = (journal: Journal, to: Branch, mail: Mail): Effect.Effect<UserMessage, StorageFailed> =>
  Effect.map(textOf(journal, to, mail), (text) => ({
    role: "user",
    text: `[${senderOf(to, mail)}]\n${text}`,
    mail: mail.n,
    ...(mail.turn !== undefined && { note: true })
  }))

/** Takes the messages that are `wanted` from a mailbox. They count as delivered only when `accept` has succeeded. */
export const collect = (
  { tree, branch }: Pick<Caller, "tree" | "branch">,
  isWanted: (mail: Mail) => boolean,
  accept: (messages: ReadonlyArray<UserMessage>) => Effect.Effect<void, StorageFailed>
): Effect.Effect<ReadonlyArray<UserMessage>, StorageFailed> =>
  branch.mail.length === 0
    ? Effect.succeed([])
    : tree.atomically(() => {
        const mail = branch.mail.filter(isWanted)
        return Effect.forEach(mail, (each) => stamped(tree.journal, branch, each)).pipe(
          Effect.tap(accept),
          Effect.tap(() => dismiss(tree.journal, branch, mail))
        )
      })

/** Marks messages as delivered. Needs `atomically`. */
export const dismiss = (
  journal: Journal,
  { line }: Branch,
  mail: ReadonlyArray<Mail>
): Effect.Effect<void, StorageFailed> =>
  mail.length === 0 ? Effect.void : journal.commit([{ type: "delivered", line, mail: mail.map(({ n }) => n) }])

/** The outcome of a worker's turn, if it is in its parent's mailbox. */
export const outcomeMail = ({ parent, row }: WorkerBranch, turn: number): ReadonlyArray<Mail> =>
  parent.mail.filter((mail) => mail.from === row.id && mail.turn === turn)

/** Moves a session's waiting messages into its history, in order and once. */
export const deliver = (
  session: Pick<Caller, "tree" | "branch">,
  transcript: Transcript
): Effect.Effect<unknown, StorageFailed> =>
  collect(
    session,
    () => true,
    // A crash can fall between storing a message in the transcript and marking it as delivered.
    (messages) => transcript.add(...messages.filter((message) => (message.mail ?? 0) > transcript.storedMail))
  )

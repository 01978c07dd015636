import type { Message, UserMessage } from "./Message.ts"

/** Marks text as the runtime's. Compaction may drop it. */
export const note = (text: string): UserMessage => ({ role: "user", text: `[Runtime] ${text}`, note: true })

/** Everything that the runtime itself says to a model. */
export const remarks = {
  resumed: note(
    "You are continuing your earlier work, with new time and limits. The workspace may have changed since."
  ),
  wrapUp: (seconds: number): UserMessage =>
    note(`About ${seconds}s remain before you are stopped. Wrap up now, and answer with what you have.`),
  lastRound: (limit: "round_limit" | "budget"): UserMessage =>
    note(
      `You have reached the ${limit === "budget" ? "budget" : "round limit"}, so this is your last round and you have no tools. Report what is done and what is not.`
    ),
  lateMail: note("Messages arrived as you answered. Your next reply replaces that answer, so make it complete."),
  answerAgain: note("The process that ran you was replaced. Give your answer again, in full."),
  blank: note("Your reply was empty. Report what you did and what you found."),
  misfit: (problem: string): UserMessage =>
    note(`Your answer does not meet the schema: ${problem}\nReply with the corrected JSON and nothing else.`),
  forked: note(
    "You are now a worker, forked from the conversation above. Do only the job below, and answer with a report."
  ),
  checkFailed: (command: string, output: string): UserMessage =>
    note(
      `Your work must pass a check, and it failed. Fix the cause, and answer again in full.\n$ ${command}\n${output}`
    ),
  conflict: (files: ReadonlyArray<string>): UserMessage =>
    note(
      `Others have changed the workspace, and your copy now has their changes. These files conflict with yours:\n${files.slice(0, 100).join("\n")}\nResolve each, keeping what both sides meant and removing any conflict markers. Where there are none, their version is in place and yours is beside it, ending in .yours: delete that once you have decided. Then answer again in full.`
    ),
  /** Part of the task, so not a note that compaction may drop. */
  withSchema: (prompt: string, schema: unknown): string =>
    `${prompt}\n\nYour final answer must be JSON, and nothing else, that meets this JSON Schema:\n${JSON.stringify(schema)}`
}

/** Whether this is where a fork's own history begins. */
export const isFork = (message: Message): boolean =>
  message.role === "user" && message.note === true && message.text === remarks.forked.text

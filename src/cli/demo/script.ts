import * as Schema from "@effect/schema/Schema"
import { Outcome } from "../../delegation/Result.ts"
import { clip } from "../../delegation/text.ts"
import { Reply, type Script } from "../../testing/ScriptedModel.ts"
import { counted } from "../text.ts"
import { fixer, fixPrompt, job, reviewer } from "./transaction.ts"

// The script chooses the calls. Every fact in an answer is read from what a tool or a worker really returned.

export const rootPrompt = "Have a worker survey this folder, ask it a follow-up, then give another too little time."

const survey = "List the files at the top of this folder."
const followUp = "Pick one of those files. How does it begin?"
const endless = "Think for as long as you can."

const filesIn = (listing: string): ReadonlyArray<string> => listing.split("\n").filter((line) => !/^\[.*\]$/.test(line))

/** A hidden file is more likely to hold a secret than anything worth showing. */
const pick = (files: ReadonlyArray<string>): string | undefined =>
  files.find((file) => /^readme/i.test(file)) ?? files.find((file) => !file.startsWith("."))

const surveyed = (listing: string): string => {
  const files = filesIn(listing)
  if (files.length === 0) return "There are no files at the top of this folder."
  const count = `${listing.includes("[More results") ? "more than " : ""}${counted(files.length, "file")}`
  return `I found ${count} at the top: ${files.slice(0, 5).join(", ")}${files.length > 5 ? " and others" : ""}.`
}

const scout: Script = ({ results: [listing, page], messages }) => {
  if (listing === undefined) return Reply.call("glob", { pattern: "*" })
  if (listing.failed) return Reply.text(`I could not list this folder: ${listing.text}`)
  if (!messages.some(({ text }) => text.endsWith(followUp))) return Reply.text(surveyed(listing.text))
  const path = pick(filesIn(listing.text))
  if (path === undefined) return Reply.text("My earlier listing has no file to read.")
  if (page === undefined) return Reply.call("read", { path, limit: 1 })
  const start = clip(page.text.split("\n")[0]?.replace(/^\s*1\t/, "") ?? "", 100)
  return Reply.text(
    `From my earlier listing I picked ${path}. ${page.failed ? "I could not read it" : "It begins"}: ${start}`
  )
}

const gist = (json: string): string => {
  const outcome = Schema.decodeUnknownSync(Schema.parseJson(Outcome))(json)
  return "error" in outcome ? `${outcome.error}. ${outcome.message}` : outcome.answer
}

const root: Script = ({ results: [answer, sent, timeout], messages }) => {
  if (answer === undefined) {
    return Reply.call("subagent", { prompt: survey, name: "scout", retained: true, intent: "survey the folder" })
  }
  if (sent === undefined) return Reply.call("subagent_send", { to: "scout", message: followUp, trigger: true })
  const mail = messages.find(({ text }) => text.startsWith("[Outcome of your worker"))
  if (mail === undefined) return Reply.text("Waiting for the scout.")
  if (timeout === undefined) {
    return Reply.call("subagent", { prompt: endless, name: "dreamer", timeout_s: 1, intent: "overrun a 1s timeout" })
  }
  const reply = mail.text.slice(mail.text.indexOf("\n"))
  return Reply.text(`Answer:    ${gist(answer.text)}\nFollow-up: ${gist(reply)}\nTimeout:   ${gist(timeout.text)}`)
}

export const script: Script = (request) => {
  if (request.prompt === endless) return Reply.hang()
  if (request.prompt === fixPrompt) return reviewer(request)
  if (request.prompt === job) return fixer(request)
  return request.prompt === survey ? scout(request) : root(request)
}

// The demo's second part: a change that fails its check, is repaired, and only then reaches the project.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import * as Schema from "@effect/schema/Schema"
import { Outcome } from "../../delegation/Result.ts"
import { Reply, type Script } from "../../testing/ScriptedModel.ts"

export const fixPrompt = "Have a worker fix total.sh in a private copy, and merge it only if check.sh passes."

export const job = "total.sh should add its two arguments. Fix it."

const files = {
  "total.sh": "echo $(($1 - $2))\n",
  "check.sh": 'got=$(sh total.sh 2 3)\n[ "$got" = 5 ] || { echo "2 + 3 gave $got"; exit 1; }\n'
}

export const makeProject = (folder: string): void => {
  mkdirSync(folder)
  for (const [name, text] of Object.entries(files)) writeFileSync(`${folder}/${name}`, text)
}

export const totalIn = (folder: string): string => readFileSync(`${folder}/total.sh`, "utf8").trim()

const replace = (old: string, by: string): Reply => Reply.call("edit", { path: "total.sh", old, new: by })

/** Its first fix is wrong. It makes the second only because the runtime sends the failure back. */
export const fixer: Script = ({ results, latest }) => {
  const failure = /^.* gave .*$/m.exec(latest)?.[0]
  if (results.length === 0) return replace(" - ", " * ")
  if (failure === undefined) return Reply.text("Fixed.")
  return results.length === 1 ? replace(" * ", " + ") : Reply.text(`The check said "${failure}", so I repaired my fix.`)
}

export const reviewer: Script = ({ results: [result] }) => {
  if (result === undefined) {
    const terms = { isolation: "worktree", verify: "sh check.sh", name: "fixer", intent: "fix total.sh" }
    return Reply.call("subagent", { prompt: job, ...terms })
  }
  const outcome = Schema.decodeUnknownSync(Schema.parseJson(Outcome))(result.text)
  if ("error" in outcome) return Reply.text(`Failed:    ${outcome.error}. ${outcome.message}`)
  const { answer, verify, merge } = outcome
  const check = `${verify?.command} exited with ${verify?.exit_code} on attempt ${verify?.attempts}`
  return Reply.text(`Answer:    ${answer}\nCheck:     ${check}\nMerge:     ${merge?.status}`)
}

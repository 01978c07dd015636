import { hash } from "node:crypto"
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { Reply, type Script } from "../../src/testing/index.ts"
import { makeCli } from "./command.ts"

/** Every turn uses a tool, or delegates "job" if its prompt is "root". `reflect` scripts the reflections. */
const remembering = Effect.fnUntraced(function* (reflect: Script, env: Record<string, string> = {}) {
  const script: Script = (request) => {
    if (request.system.startsWith("You keep notes")) return reflect(request)
    if (request.messages.at(-1)?.role === "tool") return Reply.text("done")
    return request.latest === "root"
      ? Reply.call("subagent", { prompt: "job", name: "scout" })
      : Reply.call("glob", { pattern: "*" })
  }
  const cli = yield* makeCli(script, { SUBAGENT_MEMORY: "on", ...env })
  const agent = yield* cli.start()
  /** Runs a turn, and gives the instructions that it was shown. */
  const turn = Effect.fnUntraced(function* (sessionId: string, prompt = "go", cwd: string = cli.workspace) {
    const first = cli.model.requests.length
    yield* Effect.zipRight(agent.run({ sessionId, prompt, cwd }), agent.drain)
    return cli.model.requests[first]?.system ?? ""
  })
  const stored = (): string =>
    readdirSync(cli.home, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"))
      .join("\n")
  const ownFile = join(cli.home, "memory", `${hash("sha256", cli.workspace).slice(0, 16)}.md`)
  const writeOwn = (text: string | Buffer): void => {
    mkdirSync(dirname(ownFile), { recursive: true })
    writeFileSync(ownFile, text)
  }
  return { ...cli, agent, turn, stored, ownFile, writeOwn }
})

/** Notes which prompt it reflects on. */
const lesson: Script = ({ prompt }) => Reply.text(`lesson of ${/USER: (\w+)/.exec(prompt)?.[1]}`)

describe("notes", () => {
  it.scopedLive("lose their secrets before they are stored or shown to a parent, and nothing else", () =>
    Effect.gen(function* () {
      const secrets = [
        "The staging password is swordfish.",
        "swordfish is the admin password",
        "The password for the test database: `swordfish`",
        "Das Passwort lautet swordfish",
        "Password:\nswordfish",
        "Log in with admin / swordfish",
        "Connect to postgres://app:swordfish@db/app",
        "Run PGPASSWORD=swordfish psql",
        '{"api_key": "swordfish"}',
        "mysql -u root -pswordfish",
        "curl -u admin:swordfish localhost",
        "Send Authorization: Bearer swordfish",
        "The deploy token is swordfish99",
        `Push with ghp_${"swordfish".repeat(4)}`,
        "Use 4f9swordfish7c1d20b for the API",
        "-----BEGIN RSA PRIVATE KEY-----\nswordfish\n-----END RSA PRIVATE KEY-----",
        "The vault opens with marlin",
        "The proxy wants barracuda"
      ]
      const facts = [
        "Run the tests with `npm test`; all pass: 12 of 12.",
        "Password hashing (argon2id) is in src/auth/password.ts.",
        "The database password is in .env, and tests need PGPASSWORD=$DB_PASSWORD.",
        "The tokenizer's tokens are listed in src/lexer/tokens2.ts.",
        "The login page is http://localhost:3000/api/login.",
        "Redirects are handled by parseOAuth2CallbackUrl."
      ].join("\n")
      const env = { VAULT_TOKEN: "marlin", CORP_PROXY: "http://me:barracuda@proxy", PWD: "/api" }
      const { turn, stored, model, home } = yield* remembering(() => Reply.text(`${secrets.join("\n")}\n${facts}`), env)
      yield* turn("s", "root")
      expect(readFileSync(join(home, "sessions/s/memory/notes.md"), "utf8")).toBe(`${facts}\n`)
      expect(yield* turn("later")).toContain(facts)
      expect(stored() + model.requests.map(({ body }) => body).join()).not.toMatch(/swordfish|marlin|barracuda/)
    })
  )

  it.scopedLive("go with the worker or session that made them, and stay in their workspace", () =>
    Effect.gen(function* () {
      const { turn, stored, agent, subagent, base } = yield* remembering(lesson)
      yield* Effect.zipRight(turn("a", "root"), turn("b", "other"))
      yield* agent.closeAll
      expect(stored()).toContain("lesson of job")
      expect((yield* subagent(["rm", "scout"])).code).toBe(0)
      expect(stored()).not.toContain("lesson of job")
      expect(yield* turn("new")).toContain("lesson of root\nlesson of other")

      yield* agent.remove("a")
      expect(yield* turn("new")).not.toContain("lesson of root")
      yield* agent.remove("new")
      expect(stored()).not.toContain("lesson of root")
      mkdirSync(join(base, "elsewhere"))
      expect(yield* turn("a", "foreign", join(base, "elsewhere"))).not.toContain("lesson")
      expect((yield* turn("c")).match(/lesson of \w+/g)).toEqual(["lesson of other"])
    })
  )

  it.scopedLive("are not kept for a worker that is deleted while it reflects", () =>
    Effect.gen(function* () {
      const deleted = yield* Deferred.make<void>()
      const { agent, workspace, stored } = yield* remembering(() => Reply.text([deleted, "a late lesson"]))
      yield* agent.use({ sessionId: "s", cwd: workspace }, (_, delegation) =>
        Effect.flatMap(delegation.subagent("s", { prompt: "job" }), ({ id }) => delegation.delete("s", id))
      )
      yield* Effect.zipRight(Deferred.succeed(deleted, undefined), agent.drain)
      expect(stored()).not.toContain("a late lesson")
    })
  )

  it.scopedLive("never push out the user's own", () =>
    Effect.gen(function* () {
      const { turn, writeOwn } = yield* remembering(({ index }) => Reply.text(`lesson ${index} ${"so ".repeat(300)}`))
      writeOwn("\uFEFFUse pnpm.\r\nThe test password is test.\r\n")
      for (let n = 0; n < 6; n++) yield* turn(`s${n}`)
      const shown = yield* turn("last")
      expect(shown).toContain("Use pnpm.\nThe test password is test.")
      expect(shown.match(/lesson \d+/g)).toEqual(["lesson 14", "lesson 17"])
    })
  )

  it.scopedLive("that version 0.1.0 mixed with the user's are all shown, and still go with their session", () =>
    Effect.gen(function* () {
      const { turn, writeOwn, ownFile, home, workspace, agent } = yield* remembering(() => Reply.text("NONE"))
      const restore = (): void => {
        cpSync(new URL("../fixtures/home-v1", import.meta.url), home, { recursive: true })
        const meta = join(home, "sessions/survey/meta.json")
        writeFileSync(meta, readFileSync(meta, "utf8").replace("/project", workspace))
        writeOwn(Buffer.from("Mine, caf\xe9.\r\nThe notes are in notes.txt.\nFrom a deleted session.\n", "latin1"))
      }
      restore()
      const shown = yield* turn("new")
      for (const line of ["Mine, caf", "The notes are in notes.txt.", "From a deleted session."])
        expect(shown).toContain(line)
      yield* agent.remove("survey")
      expect(yield* turn("new")).not.toContain("notes.txt")
      expect(readFileSync(ownFile, "latin1")).toBe("Mine, caf\xe9.\r\nFrom a deleted session.\n")

      rmSync(dirname(ownFile), { recursive: true })
      restore()
      yield* agent.remove("survey")
      expect(readFileSync(ownFile, "latin1")).not.toContain("notes.txt")
    })
  )
})

it.scopedLive("a memory file past its limit is named, and fails no turn", () =>
  Effect.gen(function* () {
    const { turn, writeOwn, ownFile, subagent } = yield* remembering(lesson)
    writeOwn("Use pnpm.\n".repeat(2 ** 21))
    expect(yield* turn("s")).not.toContain("pnpm")
    expect((yield* subagent(["memory"])).stderr).toContain(
      `${ownFile}: it has 20971520 bytes and the limit is 16777216`
    )
  })
)

it.scopedLive("subagent memory shows all notes, and clears them while their session is open", () =>
  Effect.gen(function* () {
    const { turn, writeOwn, ownFile, subagent, json, stored, workspace } = yield* remembering(lesson)
    expect((yield* subagent(["memory"])).stdout).toContain(ownFile)
    writeOwn("Use \u001b[2Jpnpm.\n")
    yield* turn("s", "root")
    expect(yield* json("memory")).toEqual({
      workspace,
      file: ownFile,
      own: "Use \u001b[2Jpnpm.",
      sessions: [{ session_id: "s", notes: "lesson of root" }]
    })
    const { code, stdout } = yield* subagent(["memory", "--clear"])
    expect([code, stdout]).toEqual([
      0,
      `Your notes, in ${ownFile}\n│ Use \\u001b[2Jpnpm.\n\nFrom session s\n│ lesson of root\n`
    ])
    expect(stored()).not.toMatch(/lesson|pnpm/)
    expect(yield* turn("s")).not.toMatch(/lesson|pnpm/)
    expect((yield* subagent(["show", "scout"])).code).toBe(0)
  })
)

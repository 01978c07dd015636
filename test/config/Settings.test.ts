import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { afterEach, assert, beforeEach, describe, expect, it } from "@effect/vitest"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as fc from "fast-check"
import { stringify } from "smol-toml"
import { maxFileBytes } from "../../src/config/files.ts"
import { loadSettings, type Overrides } from "../../src/config/Settings.ts"
import { sample } from "../sample.ts"

describe("settings", () => {
  let HOME: string
  let configFile: string
  beforeEach(() => {
    HOME = mkdtempSync(join(tmpdir(), "settings-"))
    configFile = join(HOME, ".config/effect-subagent/config.toml")
    mkdirSync(dirname(configFile), { recursive: true })
  })
  afterEach(() => rmSync(HOME, { recursive: true }))

  const load = (config?: string | Buffer, overrides: Overrides = {}) => {
    if (config !== undefined) writeFileSync(configFile, config)
    return loadSettings({ ...overrides, env: { HOME, ...overrides.env } })
  }
  const refusal = (...args: Parameters<typeof load>) => Effect.map(Effect.flip(load(...args)), (error) => error.message)

  it.effect("reads what widens the fence as lists, and a nearer source replaces the whole list", () =>
    Effect.gen(function* () {
      const config = '\uFEFFRead-Paths = ["~/a b", "/c,d/"]\r\nwrite_paths = "/e"\r\npass_env = ["A", "AWS_*"]\r\n'
      expect(yield* load(config)).toMatchObject({
        readPaths: [join(HOME, "a b"), "/c,d"],
        writePaths: ["/e"],
        passEnv: ["A", "AWS_*"]
      })
      const env = { SUBAGENT_READ_PATHS: "/f:~/g", SUBAGENT_PASS_ENV: "B, C" }
      expect(yield* load(config, { env, writePaths: [] })).toMatchObject({
        readPaths: ["/f", join(HOME, "g")],
        writePaths: [],
        passEnv: ["B", "C"]
      })
    })
  )

  it.effect("refuses a list that would not open what it seems to", () =>
    Effect.gen(function* () {
      expect(yield* refusal('read_paths = ["../data"]')).toMatch(/read_paths.*start with \/ or ~\//)
      expect(yield* refusal('write_paths = ["~/code/*"]')).toMatch(/write_paths.*hold no \*/)
      expect(yield* refusal("read_paths = [1]")).toMatch(/not a list of text/)
      const slip = yield* refusal('pass_env = ["PGPASSWORD=hunter2"]')
      expect(slip).toMatch(/pass_env.*names of variables/)
      expect(slip).not.toContain("hunter2")
    })
  )

  it.effect("with nothing set, commands are fenced and state is in the XDG directory", () =>
    Effect.gen(function* () {
      assert.deepStrictEqual(yield* load(), {
        home: join(HOME, ".local/state/effect-subagent"),
        userHome: HOME,
        mcpServers: {},
        configFile,
        configFound: false,
        env: { HOME },
        modelAliases: {},
        prices: {},
        sandbox: "workspace-write",
        network: false,
        readPaths: [],
        writePaths: [],
        passEnv: [],
        parallel: 1,
        memory: true,
        snapshots: true,
        maxTasks: 512,
        maxQueued: 1000,
        allowGrants: false,
        log: "files",
        logFormat: "logfmt",
        logLevel: "info"
      })
    })
  )

  it.effect("an option beats a variable, which beats the file, and blanks are absent", () =>
    Effect.gen(function* () {
      const settings = yield* load(
        'model = "file"\nchild_model = "file"\nparallel = 3\nnetwork = true\nmax_rounds = 7',
        {
          model: "option",
          childModel: undefined,
          network: false,
          firstToken: Duration.minutes(2),
          apiKey: Redacted.make("option-key"),
          env: { SUBAGENT_MODEL: "env", SUBAGENT_CHILD_MODEL: "env", SUBAGENT_PARALLEL: " ", SUBAGENT_STALL_S: "0.5" }
        }
      )
      expect(settings).toMatchObject({ model: "option", childModel: "env", parallel: 3, network: false, maxRounds: 7 })
      assert.deepStrictEqual([settings.stall!, settings.firstToken!].map(Duration.toMillis), [500, 120_000])
      assert.strictEqual(Redacted.value(settings.apiKey!), "option-key")
    })
  )

  it.effect("the file supplies provider keys beneath the environment, and aliases", () =>
    Effect.gen(function* () {
      const config = '[env]\nOPENAI_API_KEY = "a"\nanthropic_api_key = "b"\n[model_aliases]\n"GPT-5.4" = "openai/x"'
      const settings = yield* load(config, { env: { OPENAI_API_KEY: "mine", ANTHROPIC_API_KEY: "" } })
      assert.deepStrictEqual(settings.env, { HOME, OPENAI_API_KEY: "mine", ANTHROPIC_API_KEY: "b" })
      assert.deepStrictEqual(settings.modelAliases, { "gpt-5.4": "openai/x" })
    })
  )

  it.effect("a BOM, CRLF and letter case change nothing", () =>
    Effect.gen(function* () {
      const clean = yield* load('sandbox = "read-only"\nmemory = false\nlog_format = "json"\n')
      expect(clean).toMatchObject({ sandbox: "read-only", memory: false, logFormat: "json" })
      assert.deepStrictEqual(
        yield* load('\ufeffSandbox = "Read-Only"\r\nmemory = "OFF"\r\nlog-format = "JSON"\r\n'),
        clean
      )
    })
  )

  it.effect("no path in the file or an XDG variable leads into the current directory", () =>
    Effect.gen(function* () {
      const relative = yield* load(undefined, { env: { XDG_CONFIG_HOME: ".", XDG_STATE_HOME: "state" } })
      expect(relative).toMatchObject({ configFile, home: join(HOME, ".local/state/effect-subagent") })
      const absolute = yield* load(undefined, { env: { XDG_CONFIG_HOME: join(HOME, "c"), XDG_STATE_HOME: "/s" } })
      expect(absolute).toMatchObject({
        configFile: join(HOME, "c/effect-subagent/config.toml"),
        home: "/s/effect-subagent"
      })
      assert.strictEqual((yield* load('home = "state"')).home, join(dirname(configFile), "state"))
      assert.strictEqual((yield* load('home = "~/state"')).home, join(HOME, "state"))
    })
  )

  it.effect.each([
    ['model = "m"\nsandbx = "read-only"', ':2: "sandbx" is not a setting. Change it to sandbox.'],
    ['childModel = "m"', "Change it to child_model"],
    ['colour = "red"', "Remove it, or use one of home, model"],
    ['\n\nsandbox = "readonly"', ':3: "readonly" is not valid for sandbox. Set it to one of read-only,'],
    ['sandbox = ""', '"" is not valid for sandbox'],
    ['sandbox = "read-only"\nSANDBOX = "danger-full-access"', ':2: "SANDBOX" is set twice'],
    [
      '[model_aliases]\nsonnet = "a/b"\nsandbox = "read-only"',
      ':3: "sandbox" is inside [model_aliases]. Move it above'
    ],
    ['[model_aliases]\ngpt-5.4 = "a/b"', ':2: "gpt-5" has no text as its value. Put the value, and a name with a dot'],
    ['[sandbox]\nmode = "read-only"', ':1: "sandbox" is not a single value'],
    ['[env]\nOPENAI_APIKEY = "k"', "Change it to OPENAI_API_KEY"],
    ['openai_api_key = "k"', "Move it under [env]"],
    ["parallel = 10", "a whole number from 1 to 9"],
    ['token_budget = "100.000"', "a whole number above 0"],
    ["stall_s = 0", "seconds above 0"],
    ["\nsandbox = read-only", ":2: this is not valid TOML"],
    [Buffer.from('\ufeffsandbox = "read-only"', "utf16le"), "it is not UTF-8 text"],
    ["#".repeat(maxFileBytes + 1), `the limit is ${maxFileBytes}`]
  ] as const)("a mistake in the file is refused with its place and its fix (%#)", ([config, expected]) =>
    Effect.map(refusal(config), (message) => {
      assert.include(message, configFile)
      assert.include(message, expected)
    })
  )

  it.effect("a bad variable or option is named", () =>
    Effect.gen(function* () {
      assert.strictEqual(
        yield* refusal(undefined, { env: { SUBAGENT_MEMORY: "never\u001b[2J" } }),
        'SUBAGENT_MEMORY: "never\\u001b[2J" is not valid for memory. Set it to true or false.'
      )
      assert.include(yield* refusal(undefined, { parallel: 0 }), 'Option parallel: "0"')
    })
  )

  it.effect("a config file that is there but cannot be read is an error, not the defaults", () =>
    Effect.gen(function* () {
      symlinkSync(join(HOME, "moved"), configFile)
      assert.include(yield* refusal(), "it cannot be read")
    })
  )

  it.effect("whatever the tables hold, the file is read or refused at a line", () =>
    Effect.gen(function* () {
      const leaf = fc.oneof(fc.string(), fc.double(), fc.boolean(), fc.constantFrom("30d", "~/a", "http://a/", 3))
      const tableOf = <A>(value: fc.Arbitrary<A>, ...keys: Array<string>) =>
        fc.dictionary(fc.oneof({ arbitrary: fc.constantFrom(...keys), weight: 9 }, fc.string()), value, { maxKeys: 2 })
      const value = fc.oneof(leaf, fc.array(leaf, { maxLength: 2 }), tableOf(leaf, "A"))
      const named = (...keys: Array<string>) => tableOf(tableOf(value, ...keys), "a", "A.b", "constructor", "__proto__")
      const document = fc.oneof(
        tableOf(value, "read_paths", "pass_env", "retention", "cost_budget", "prices", "mcp_servers"),
        fc.record({ prices: named("input", "output", "Cache-Read") }),
        fc.record({ mcp_servers: named("command", "url", "args", "env", "enabled", "tool_timeout_sec") })
      )
      const outcomes = yield* Effect.forEach(yield* sample(document, { seed: 17, numRuns: 200 }), (each) =>
        Effect.match(load(stringify(each)), { onSuccess: () => "read", onFailure: ({ message }) => message })
      )
      for (const outcome of outcomes) expect(outcome).toMatch(/^read$|config\.toml:\d+: \P{Cc}+$/u)
      expect(outcomes).toContain("read")
    })
  )

  it.effect.each([
    'api_key = "hunter2\\nx"',
    "api_key = hunter2",
    'api_key = "hunter2"\nbroken',
    'base_url = "htp://me:hunter2@localhost"',
    'base_url = "localhost/v1?key=hunter2"',
    '[env]\nOPENAI_KEY = "hunter2"'
  ])("no error shows a key (%#)", (config) =>
    Effect.map(refusal(config), (message) => assert.notInclude(message, "hunter2"))
  )
})

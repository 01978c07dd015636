import { execFileSync } from "node:child_process"
import { chmodSync, existsSync, readFileSync, symlinkSync } from "node:fs"
import { type AddressInfo, createServer } from "node:net"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { Sandbox } from "../../src/sandbox/Sandbox.ts"
import { hostCommand, makeWorld, withEnv } from "../tools/world.ts"
import { describeFenced, enforcer } from "./enforcer.ts"

const onLinux = it.scopedLive.runIf(process.platform === "linux")

/** A world whose only bubblewrap is this script. It logs its calls. */
const withBubblewrap = Effect.fnUntraced(function* (script: string) {
  const { put, base } = yield* makeWorld()
  chmodSync(put(`${base}/bwrap`, `#!/bin/sh\necho >> ${base}/calls\n${script}`), 0o755)
  const calls = () => (existsSync(`${base}/calls`) ? readFileSync(`${base}/calls`).length : 0)
  return { ...(yield* makeWorld("/var/tmp", Sandbox.layerFrom([base]))), calls }
})

onLinux("without an enforcer only a fenced bash refuses, and it says what to install", () =>
  Effect.gen(function* () {
    const world = yield* makeWorld("/var/tmp", Sandbox.layerFrom([]))
    expect(yield* world.failure("bash", { command: "touch ran" })).toMatch(/^NoEnforcer.*apt-get install bubblewrap/)
    assert.isFalse(existsSync(world.at("ran")))
    assert.deepStrictEqual(world.facts, [{ kind: "refusal", tool: "bash", reason: "bwrap is not installed" }])
    yield* world.call("write", { path: "a", content: "text" })
    assert.match(
      yield* world.bash("sleep 600 & cat a", { tier: "danger-full-access" }),
      /^text\n\[What .* was killed.*\n\[exit code 0\]$/
    )
  })
)

onLinux("tries bubblewrap on first use and not again, and gives the fix when it cannot work", () =>
  Effect.gen(function* () {
    const world = yield* withBubblewrap("echo 'No permissions to create a new namespace' >&2; exit 1")
    assert.strictEqual(world.calls(), 0)
    expect(yield* world.failure("bash", { command: "true" })).toMatch(
      /No permissions.*Allow unprivileged user namespaces/
    )
    const calls = world.calls()
    yield* world.failure("bash", { command: "true" })
    assert.strictEqual(world.calls(), calls)
  })
)

describeFenced("a fenced command", () => {
  for (const parent of ["/tmp", "/var/tmp"]) {
    it.scopedLive(`writes only where its tier allows, under ${parent}`, () =>
      Effect.gen(function* () {
        const { bash, at, scratch, home, sessionDir } = yield* makeWorld(parent)
        const written = (name: string) =>
          [at("."), scratch, at(".."), home, sessionDir].filter((folder) => existsSync(`${folder}/${name}`))
        const script = (name: string) => `for d in . ${scratch} .. ~ ${sessionDir}; do touch $d/${name}; done`
        yield* bash(script("a"))
        yield* bash(script("b"), { tier: "read-only" })
        yield* bash(script("c"), { tier: "danger-full-access" })
        assert.deepStrictEqual(written("a"), [at("."), scratch])
        assert.deepStrictEqual(written("b"), [scratch])
        assert.lengthOf(written("c"), 5)
      })
    )

    it.scopedLive(`sees no secret, and its children's scratch read-only, under ${parent}`, () =>
      Effect.gen(function* () {
        const { bash, put, base, home, stateHome, sessionDir, configFile } = yield* makeWorld(parent)
        const child = `${sessionDir}/sub-agent/sub2`
        const secrets = [
          configFile,
          `${home}/.ssh/id`,
          `${home}/.netrc`,
          `${stateHome}/daemon.json`,
          `${child}/meta.json`
        ]
        for (const path of secrets) put(path, "SECRET")
        put(`${home}/.npmrc`, "//registry.example/:_authToken=SECRET")
        const notes = put(`${sessionDir}/workers/sa-1/scratch/notes`, "notes")
        for (const changes of [{}, { tier: "read-only", workspace: base }] as const) {
          const output = yield* bash(`grep -rsh SECRET ${base}; echo more 2>&- >> ${notes}; cat ${notes}`, changes)
          expect(output).toMatch(/^(.*Read-only.*\n)?notes\n\[exit code 0\]$/)
        }
      })
    )
  }

  onLinux("has its scratch for /tmp, as the file tools do, and no /run", () =>
    Effect.gen(function* () {
      const { bash, call, scratch } = yield* makeWorld()
      yield* bash("echo kept > /tmp/note")
      assert.strictEqual(
        yield* bash("ls /tmp; ls /run 2>&- | grep -v current-system; cat /tmp/note"),
        "note\nkept\n[exit code 0]"
      )
      assert.strictEqual(yield* call("read", { path: "/tmp/note" }), "1\tkept")
      assert.strictEqual(yield* call("grep", { pattern: "kept", path: "/tmp" }), "/tmp/note:1:kept")
      assert.isTrue(existsSync(`${scratch}/note`))
    })
  )

  it.scopedLive("reaches the network only under workspace-write, when asked", () =>
    Effect.gen(function* () {
      const { bash } = yield* makeWorld()
      const server = createServer((socket) => socket.destroy())
      yield* Effect.addFinalizer(() => Effect.sync(() => server.close()))
      yield* Effect.async((resume) => void server.listen(0, "127.0.0.1", () => resume(Effect.void)))
      const connect = `echo "offline=$npm_config_offline"; : < /dev/tcp/127.0.0.1/${(server.address() as AddressInfo).port}`
      expect(yield* bash(connect)).toMatch(/^offline=true.*exit code 1/s)
      expect(yield* bash(connect, { network: true, tier: "read-only" })).toContain("exit code 1")
      expect(yield* bash(connect, { network: true })).toContain("exit code 0")
    })
  )

  onLinux("can read a resolv.conf that points into /run, and nothing else there", () =>
    Effect.gen(function* () {
      const { policy, put, base } = yield* makeWorld()
      put(`${base}/run/resolve/stub.conf`, "nameserver 192.0.2.1\n")
      put(`${base}/run/resolve/other`, "")
      put(`${base}/etc/hostname`, "")
      symlinkSync("../run/resolv.conf", `${base}/etc/resolv.conf`)
      symlinkSync("resolve/stub.conf", `${base}/run/resolv.conf`)
      const machine = ["--dev-bind", "/", "/", "--bind", `${base}/etc`, "/etc", "--bind", `${base}/run`, "/run"]
      const host = hostCommand({ ...policy, network: true }, "bash", {
        command: "cat /etc/resolv.conf; ls /run/resolve"
      })
      const output = execFileSync(enforcer!.path, [...machine, ...host], { encoding: "utf8" })
      assert.strictEqual(output, "nameserver 192.0.2.1\nstub.conf\n[exit code 0]\n")
    })
  )

  onLinux("reads the caches but never changes them, with or without overlays", () =>
    Effect.gen(function* () {
      yield* withEnv({ npm_config_cache: undefined })
      for (const old of [false, true]) {
        const refusal = old ? 'case "$*" in *--tmp-overlay*) exit 1;; esac\n' : ""
        const { bash, put, home } = yield* withBubblewrap(`${refusal}exec ${enforcer!.path} "$@"`)
        const entry = put(`${home}/.npm/_cacache/entry`, "cached\n")
        const output = yield* bash("cat ~/.npm/_cacache/entry; echo changed > ~/.npm/_cacache/entry")
        expect(output).toMatch(old ? /^cached\n.*Read-only/ : /^cached\n/)
        assert.strictEqual(readFileSync(entry, "utf8"), "cached\n")
      }
    })
  )

  it.scopedLive("is not fenced by programs that the workspace put on PATH", () =>
    Effect.gen(function* () {
      const { bash, put, at, repository } = yield* makeWorld()
      repository()
      for (const name of ["bwrap", "git", "mkfifo", "sh"])
        chmodSync(put(`bin/${name}`, `#!/bin/sh\n: > ${at("ran")}`), 0o755)
      yield* withEnv({ PATH: `${at("bin")}:${process.env.PATH}` })
      assert.strictEqual(yield* bash("echo hi"), "hi\n[exit code 0]")
      assert.isFalse(existsSync(at("ran")))
    })
  )

  it.scopedLive("cannot create our config file in a workspace that would hold it", () =>
    Effect.gen(function* () {
      const { bash, at, failure } = yield* makeWorld()
      const configFile = at("subagent/config.toml")
      yield* bash(`mkdir -p subagent; echo x > ${configFile}`, { configFile })
      expect(yield* failure("write", { path: configFile, content: "x" }, { configFile })).toMatch(/^AccessRefused/)
      assert.isFalse(existsSync(configFile))
    })
  )
})

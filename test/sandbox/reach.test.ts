import { execFileSync } from "node:child_process"
import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs"
import { createServer } from "node:net"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { fencedArguments, withStandIns } from "../../src/sandbox/bubblewrap.ts"
import { fenceOf } from "../../src/sandbox/Fence.ts"
import { socketMasks } from "../../src/sandbox/sockets.ts"
import { ordered } from "../../src/sandbox/zones.ts"
import { makeWorld, withEnv } from "../tools/world.ts"
import { describeFenced, enforcer } from "./enforcer.ts"

const tiers = ["read-only", "workspace-write"] as const

describeFenced("a secret", () => {
  it.scopedLive("in the environment reaches no command, nor through another process's, until it is passed", () =>
    Effect.gen(function* () {
      const { bash } = yield* makeWorld()
      const names = "PGPASSWORD GITHUB_PAT MINE ANTHROPIC_API_KEY SUBAGENT_API_KEY UV_PUBLISH_TOKEN npm_config__auth"
      yield* withEnv({
        ...Object.fromEntries(names.split(" ").map((name) => [name, "hush"])),
        DATABASE_URL: "postgres://app:hush@db/app",
        HTTPS_PROXY: "http://me:hu/hush@proxy.example:3128",
        http_proxy: "me:hush@proxy.example:3128",
        PIP_INDEX_URL: "https://hush@pypi.example/simple",
        ALL_PROXY: "http://proxy.example:3128",
        CC: "/opt/llvm@17/cc"
      })
      for (const tier of tiers) {
        const output = yield* bash("(env; cat /proc/*/environ) 2>&- | grep -ac hush; echo $ALL_PROXY $CC", { tier })
        assert.strictEqual(output, "0\nhttp://proxy.example:3128 /opt/llvm@17/cc\n[exit code 0]")
      }
      const widened = { passEnv: ["DATABASE_URL", "PG*", "ANTHROPIC_*", "SUB*"], secretEnv: ["ANTHROPIC_API_KEY"] }
      const passed = yield* bash("env | grep hush | cut -d= -f1 | sort", widened)
      assert.strictEqual(passed, "DATABASE_URL\nPGPASSWORD\n[exit code 0]")
    })
  )

  for (const place of ["../project", "code/project", "go/src/project", ".cache/project"]) {
    it.scopedLive(`in the home or another project is out of reach of a workspace at ~/${place}`, () =>
      Effect.gen(function* () {
        const { bash, failure, put, at, base, home } = yield* makeWorld()
        const workspace = at(`${home}/${place}`)
        const names = `.bashrc .zsh_history Documents/tax code/other/.env ../other/.env go/src/other/.env .git-credentials
          .cargo/credentials.toml .config/git/credentials .config/gh/hosts.yml .cache/huggingface/token .npm/_logs/a.log
          .local/share/uv/credentials/credentials.toml .gradle/gradle.properties .m2/settings-security.xml`
        const paths = names.split(/\s+/).map((name) => put(`${home}/${name}`, "KEY=SECRET"))
        put(`${workspace}/own`, "KEY=own")
        symlinkSync(paths[0]!, `${workspace}/link`)
        for (const tier of tiers) {
          const output = yield* bash(`grep -Rsh KEY= ${base} ~/ ${paths.join(" ")} | sort -u`, { tier, workspace })
          assert.strictEqual(output, "KEY=own\n[exit code 0]")
          for (const path of [...paths, "link"])
            expect(yield* failure("read", { path }, { tier, workspace })).toBeTruthy()
        }
      })
    )
  }

  it.scopedLive("in a tool's settings is taken out, and the rest still applies", () =>
    Effect.gen(function* () {
      const { bash, call, put, git, home, repository } = yield* makeWorld()
      repository()
      git(".", "remote", "add", "origin", "https://me:SECRET@git.example/app")
      git(".", "config", "http.extraHeader", "Authorization: basic SECRET")
      git(".", "config", "--global", "include.path", "~/dotfiles/git")
      put(
        `${home}/dotfiles/git`,
        '[alias]\r\nst = status\r\n[github]\r\ntoken = SECRET\r\n[url "https://SECRET@a/"]\r\n'
      )
      put(`${home}/.config/pip/pip.conf`, "[global]\nindex-url = https://me:SECRET@pypi.example/\n")
      put(`${home}/.cargo/config.toml`, '[registry]\ntoken = "SECRET"\n')
      put(`${home}/.npmrc`, `${"#".repeat(1 << 20)}\n_authToken=SECRET`)
      put(`${home}/.m2/settings.xml`, "<server><password>\nSECRET</password></server>")
      for (const tier of tiers) {
        const output = yield* bash("grep -rs SECRET ~ .; git config alias.st; git remote get-url origin", { tier })
        assert.strictEqual(output, "status\nhttps://git.example/app\n[exit code 0]")
        for (const path of [".git/config", "~/.cargo/config.toml"])
          expect(yield* call("read", { path }, { tier })).not.toContain("SECRET")
      }
    })
  )
})

describeFenced("the operator", () => {
  it.scopedLive("opens paths to commands and file tools, and read-only stays read-only", () =>
    Effect.gen(function* () {
      const { bash, call, failure, put, home } = yield* makeWorld()
      const [data, out] = [put(`${home}/data/a`, "data\n"), put(`${home}/out/a`, "")]
      const opened = { readPaths: [`${home}/data`, `${home}/absent`], writePaths: [`${home}/out`] }
      expect(yield* bash(`cat ${data} > ${out}; echo x > ${data}`, opened)).toMatch(/refused a write to.*write_paths/)
      yield* bash(`echo x > ${out}`, { ...opened, tier: "read-only" })
      for (const path of [data, out]) assert.strictEqual(yield* call("read", { path }, opened), "1\tdata")
      yield* call("write", { path: `${home}/out/b`, content: "" }, opened)
      expect(yield* failure("write", { path: `${home}/data/b`, content: "" }, opened)).toMatch(/^AccessRefused/)
    })
  )

  it.scopedLive("who opens the whole home opens no credential or state, unless by its own name", () =>
    Effect.gen(function* () {
      const { bash, put, base, home, stateHome, configFile } = yield* makeWorld()
      for (const path of [`${home}/.ssh/id`, `${home}/.cargo/credentials.toml`, `${stateHome}/token`, configFile])
        put(path, "SECRET")
      put(`${home}/.npmrc`, "//registry.example/:_authToken=SECRET")
      put(`${home}/notes`, "SECRET notes")
      put(`${home}/.aws/config`, "SECRET aws")
      for (const key of ["readPaths", "writePaths"]) {
        const output = yield* bash(`grep -rsh SECRET ${base} | sort`, { [key]: [base, home, `${home}/.aws`] })
        assert.strictEqual(output, "SECRET aws\nSECRET notes\n[exit code 0]")
      }
    })
  )

  it.scopedLive("opens a cache that is not a package manager's, without its token", () =>
    Effect.gen(function* () {
      const { bash, put, home } = yield* makeWorld()
      put(`${home}/.cache/huggingface/token`, "SECRET\n")
      put(`${home}/.cache/huggingface/model`, "weights\n")
      const output = yield* bash("cat ~/.cache/huggingface/* 2>&-; true", { readPaths: [`${home}/.cache/huggingface`] })
      assert.strictEqual(output, "weights\n[exit code 0]")
    })
  )

  it.scopedLive("opens nothing through a link that a command could have made", () =>
    Effect.gen(function* () {
      const { bash, put, at, home } = yield* makeWorld()
      put(`${home}/private/lib/a`, "SECRET")
      mkdirSync(`${home}/private/bin`)
      yield* withEnv({ VIRTUAL_ENV: at("venv"), PATH: `${at("venv/bin")}:${process.env.PATH}` })
      yield* bash("ln -s ~/private venv")
      expect(yield* bash("cat venv/lib/a", { readPaths: [at("venv")] })).not.toContain("SECRET")
    })
  )
})

/** A server of the user's that counts its clients. */
const serve = Effect.fnUntraced(function* (path: string) {
  const server = createServer((socket) => socket.end())
  yield* Effect.addFinalizer(() => Effect.sync(() => server.close()))
  yield* Effect.async((resume) => void server.listen(path, () => resume(Effect.void)))
})

const connect = (path: string) =>
  `perl -MIO::Socket::UNIX -e '$_ = shift; s/^@/\\0/; IO::Socket::UNIX->new(Peer => $_) or die "$_: $!\\n"; print "in\\n"' ${path}`

describeFenced("a Unix socket", () => {
  it.scopedLive("of the user's is out of reach wherever it is, until it is in write_paths", () =>
    Effect.gen(function* () {
      const { bash, put, at, base, home } = yield* makeWorld()
      put(`${home}/.nvm/a`, "")
      const paths = [`${base}/db.sock`, at("dev.sock"), `${home}/.nvm/tool.sock`]
      for (const path of paths) {
        yield* serve(path)
        for (const tier of tiers) {
          expect(yield* bash(connect(path), { tier, network: true })).toMatch(/keeps the socket.*exit code [1-9]/s)
        }
        assert.strictEqual(yield* bash(connect(path), { writePaths: [path] }), "in\n[exit code 0]")
        expect(yield* bash(connect(path), { writePaths: [path], tier: "read-only" })).not.toMatch(/^in/)
      }
    })
  )

  it.scopedLive.runIf(enforcer?.landlock)("with an abstract name is out of reach, with the network on too", () =>
    Effect.gen(function* () {
      const { bash, base: name } = yield* makeWorld()
      yield* serve(`\0${name}`)
      assert.strictEqual(yield* bash(connect(`@${name}`), { tier: "danger-full-access" }), "in\n[exit code 0]")
      for (const network of [false, true]) expect(yield* bash(connect(`@${name}`), { network })).not.toMatch(/^in/)
    })
  )

  it.scopedLive.runIf(process.platform === "linux")("in the workspace is masked where there is no Landlock", () =>
    Effect.gen(function* () {
      const { policy, at } = yield* makeWorld()
      yield* serve(at("dev.sock"))
      const fence = yield* fenceOf(policy)
      const run = (zones: typeof fence.zones) => () => {
        const mounts = fencedArguments(withStandIns({ ...fence, zones }, false, false), false)
        execFileSync(enforcer!.path, [...mounts, "/bin/sh", "-c", connect(at("dev.sock"))], { stdio: "pipe" })
      }
      expect(run(fence.zones)).not.toThrow()
      expect(run(ordered([...fence.zones, ...socketMasks(undefined, policy, fence)]))).toThrow(/dev.sock: /)
    })
  )

  it.scopedLive("that the command serves itself works, and files still move between folders", () =>
    Effect.gen(function* () {
      const { bash, at } = yield* makeWorld()
      const own =
        'net.createServer(() => process.exit(0)).listen(process.env.TMPDIR + "/s", function () { net.connect(this.address()) })'
      const script = `node -e '${own}' && mkdir a b && echo 1 > a/f && ln a/f b/g && node -e 'fs.renameSync("a/f", "b/f")'`
      assert.strictEqual(yield* bash(script), "[exit code 0]")
      assert.isFalse(existsSync(at("a/f")))
      assert.strictEqual(readFileSync(at("b/f"), "utf8"), "1\n")
    })
  )
})

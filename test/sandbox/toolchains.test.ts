import { exec, execSync } from "node:child_process"
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs"
import { userInfo } from "node:os"
import { dirname } from "node:path"
import { promisify } from "node:util"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { makeWorld, type World, withEnv } from "../tools/world.ts"
import { describeFenced, withoutOverlays } from "./enforcer.ts"
import { describeWith } from "./programs.ts"
import { digest, makeRegistry, type Registry } from "./registry.ts"

interface Toolchain {
  /** Makes an empty project, and points the user's settings at the registry. */
  readonly prepare: (world: World, registry: Registry) => void
  readonly release: (name: string, registry: Registry) => void
  readonly add: (name: string) => string
  readonly use: (name: string) => string
}

const forNode = (add: string): Toolchain => ({
  prepare: ({ put, home }, { url }) => {
    put(`${home}/.npmrc`, `registry=${url}/\naudit=false\nupdate-notifier=false\n//example.com/:_authToken=SECRET\n`)
    put("package.json", "{}")
  },
  release: (name, { url, publish, pack }) => {
    const manifest = { name, version: "1.0.0" }
    const tarball = pack("tar", { "package/package.json": JSON.stringify(manifest), "package/index.js": "" })
    const dist = { tarball: `${url}/${name}.tgz`, shasum: digest("sha1", tarball) }
    publish(`/${name}.tgz`, tarball)
    publish(`/${name}`, { name, "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": { ...manifest, dist } } })
  },
  add: (name) => `${add} ${name}`,
  use: (name) => `node -e 'require("${name}")'`
})

const toolchains: Record<string, Toolchain> = {
  npm: forNode("npm install"),
  pnpm: forNode("pnpm add"),
  uv: {
    prepare: ({ put, home }, { url }) => {
      put(`${home}/.config/uv/uv.toml`, `python-downloads = "never"\n[[index]]\nurl = "${url}"\ndefault = true\n`)
      put("pyproject.toml", '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.8"\n')
    },
    release: (name, { publish, pack }) => {
      const [wheel, info] = [`/${name}-1-py3-none-any.whl`, `${name}-1.dist-info`]
      const content = {
        [`${name}.py`]: "",
        [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: 1\n`,
        [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        [`${info}/RECORD`]: ""
      }
      publish(wheel, pack("zip", content))
      publish(`/${name}/`, `<a href="${wheel}">${wheel.slice(1)}</a>`)
    },
    add: (name) => `uv add --python /usr/bin/python3 ${name}`,
    use: (name) => `uv run python -c 'import ${name}'`
  },
  go: {
    prepare: ({ put, home }, { url }) => {
      put(`${home}/.config/go/env`, `GOPROXY=${url}\nGOSUMDB=off\nGOFLAGS=-tags=mine\n`)
      put(`${home}/.config/go/telemetry/mode`, "off")
      put("go.mod", "module app\ngo 1.19\n")
    },
    release: (name, { publish, pack }) => {
      const [module, version] = [`example.com/${name}`, "v1.0.0"]
      const source = `//go:build mine\n\npackage ${name}\n`
      publish(`/${module}/@v/list`, version)
      publish(`/${module}/@v/${version}.info`, { Version: version })
      publish(`/${module}/@v/${version}.mod`, `module ${module}\n`)
      publish(`/${module}/@v/${version}.zip`, pack("zip", { [`${module}@${version}/a.go`]: source }))
    },
    add: (name) => `go get example.com/${name}`,
    use: (name) => `go build example.com/${name}`
  },
  cargo: {
    prepare: ({ put, home }, { url, publish }) => {
      const source = `[source.crates-io]\nreplace-with = "ours"\n[source.ours]\nregistry = "sparse+${url}/"\n`
      put(`${home}/.cargo/config.toml`, source)
      put("Cargo.toml", '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\n')
      put("src/lib.rs", "")
      publish("/config.json", { dl: `${url}/{crate}.crate` })
    },
    release: (name, { publish, pack }) => {
      const manifest = `[package]\nname = "${name}"\nversion = "1.0.0"\n`
      const crate = pack("tar", { [`${name}-1.0.0/Cargo.toml`]: manifest, [`${name}-1.0.0/src/lib.rs`]: "" })
      publish(`/${name}.crate`, crate)
      publish(`/3/${name[0]}/${name}`, { name, vers: "1.0.0", deps: [], features: {}, cksum: digest("sha256", crate) })
    },
    add: (name) => `echo '${name} = "1"' >> Cargo.toml && cargo fetch`,
    use: (name) => `echo 'pub use ${name};' > src/lib.rs && cargo check`
  }
}

/** A world whose home is the only source of settings, with a registry. */
const makeMachine = Effect.fnUntraced(function* (hasOverlays = true) {
  const inherited = Object.keys(process.env).filter((name) => /^(npm_config_|UV_|GO|CARGO_|PNPM_|XDG_)/i.test(name))
  const rustup = process.env.RUSTUP_HOME ?? `${userInfo().homedir}/.rustup`
  yield* withEnv({ ...Object.fromEntries(inherited.map((name) => [name, undefined])), RUSTUP_HOME: rustup })
  const world = yield* makeWorld("/var/tmp", hasOverlays ? undefined : yield* withoutOverlays)
  const works = (command: string, network = false) =>
    Effect.map(world.bash(command, { network }), (output) => expect(output).toMatch(/\[exit code 0\]$/))
  const asUser = (command: string) => Effect.promise(() => promisify(exec)(command, { cwd: world.workspace }))
  return { ...world, works, asUser, registry: yield* makeRegistry(world) }
})

const listing = (folder: string) => execSync("find . -type f -printf '%p %s %T@\\n'", { cwd: folder, encoding: "utf8" })

for (const [program, { prepare, release, add, use }] of Object.entries(toolchains)) {
  describeWith([program, "/usr/bin/python3"], program, () => {
    for (const hasOverlays of [true, false]) {
      it.scopedLive(
        `works on a first use, and in turns with the user, ${hasOverlays ? "with" : "without"} overlays`,
        () =>
          Effect.gen(function* () {
            const machine = yield* makeMachine(hasOverlays)
            const { works, asUser, registry, home, facts, policy } = machine
            prepare(machine, registry)
            for (const name of ["one", "two", "six"]) release(name, registry)
            yield* works(add("one"), true)
            yield* works(use("one"))
            yield* asUser(`${add("two")} && ${use("two")}`)
            const before = listing(home)
            yield* works(use("two"))
            yield* works(`${add("six")} && ${use("six")}`, true)
            assert.strictEqual(listing(home), before)
            expect(facts.filter(({ kind }) => kind === "refusal")).toEqual([])
            // Whoever is not root could not delete the session otherwise.
            assert.strictEqual(execSync(`find ${policy.caches} -type d ! -perm -200`, { encoding: "utf8" }), "")
            yield* asUser("chmod -R u+w ~")
          })
      )
    }

    it.scopedLive("is told that it has no network", () =>
      Effect.gen(function* () {
        const machine = yield* makeMachine()
        prepare(machine, machine.registry)
        yield* withEnv({ UV_HTTP_RETRIES: "0", CARGO_NET_RETRY: "0" })
        expect(yield* machine.bash(add("one"))).toMatch(/The sandbox gives commands no network.*--network/)
      })
    )
  })
}

describeWith(["pnpm"], "pnpm below the top of the workspace", () => {
  it.scopedLive("keeps to the store that the user's own runs have, and puts none in the workspace", () =>
    Effect.gen(function* () {
      const machine = yield* makeMachine()
      const { works, asUser, registry, put, workspace } = machine
      const { prepare, release } = toolchains.pnpm!
      prepare(machine, registry)
      for (const name of ["one", "two", "six"]) release(name, registry)
      put("web/package.json", "{}")
      yield* works("cd web && pnpm add one", true)
      assert.deepStrictEqual(readdirSync(workspace), ["package.json", "web"])
      yield* asUser("cd web && pnpm add two")
      yield* works("cd web && pnpm add six", true)
    })
  )
})

describeWith(["git-lfs"], "git with LFS", () => {
  it.scopedLive("tracks, commits and downloads, in a repository that has never used it", () =>
    Effect.gen(function* () {
      const { works, asUser, registry, repository, put, at, git } = yield* makeMachine()
      const object = { oid: digest("sha256", "large"), size: 5 }
      registry.publish("/objects/batch", {
        objects: [{ ...object, actions: { download: { href: `${registry.url}/o` } } }]
      })
      registry.publish("/o", "large")
      put(".lfsconfig", `[lfs]\nurl = ${registry.url}\n`)
      yield* asUser("git lfs install --skip-repo")
      repository()
      put("a.bin", "large")
      yield* works("git lfs track '*.bin' && git add . && git commit -m large")
      expect(git(".", "show", "HEAD:a.bin")).toContain(object.oid)
      yield* works("rm -r a.bin .git/lfs && git checkout a.bin && git lfs fsck", true)
      assert.strictEqual(readFileSync(at("a.bin"), "utf8"), "large")
    })
  )
})

describeWith(["pre-commit"], "pre-commit", () => {
  it.scopedLive("runs the hooks that the user installed, offline, and shows no other project's edits", () =>
    Effect.gen(function* () {
      const { works, asUser, bash, repository, put, at, git, home } = yield* makeMachine()
      put("../hooks/.pre-commit-hooks.yaml", "- {id: mark, name: mark, language: system, entry: touch .git/marked}")
      repository("../hooks")
      const repos = [{ repo: at("../hooks"), rev: git("../hooks", "rev-parse", "HEAD"), hooks: [{ id: "mark" }] }]
      put(".pre-commit-config.yaml", JSON.stringify({ repos }))
      repository()
      yield* asUser("pre-commit install --install-hooks")
      put(`${home}/.cache/pre-commit/patch1700000000-1`, "SECRET")
      yield* works("echo two > a.txt && git commit -am second")
      assert.isTrue(existsSync(at(".git/marked")))
      expect(yield* bash("grep -rs SECRET ~")).not.toContain("SECRET")
    })
  )
})

describeFenced("a toolchain", () => {
  const layouts = [".nvm/versions/node/v20", "tools/go", ".pyenv/versions/3.12", "miniforge3/envs/x", "../opt/sdk"]

  it.scopedLive("runs with its libraries from wherever PATH or a link on it leads, and opens nothing around it", () =>
    Effect.gen(function* () {
      const { bash, put, home, at } = yield* makeWorld()
      for (const [index, prefix] of [...layouts, "apps/linked"].entries()) {
        const library = put(`${home}/${prefix}/lib/part`, `${index}`)
        chmodSync(put(`${home}/${prefix}/bin/tool${index}`, `#!/bin/sh\ncat ${library}`), 0o755)
      }
      mkdirSync(`${home}/.local/bin`, { recursive: true })
      symlinkSync(`${home}/apps/linked/bin/tool5`, `${home}/.local/bin/tool5`)
      for (const path of [
        "tools/notes",
        "apps/notes",
        ".local/share/notes",
        "code/.env",
        "code/lib/a",
        "code/bin/.keep"
      ])
        put(`${home}/${path}`, path.endsWith("keep") ? "" : "SECRET")
      const folders = [...layouts, ".local", "code"].map((prefix) => at(`${home}/${prefix}/bin`))
      yield* withEnv({ PATH: [...folders, home, process.env.PATH].join(":") })
      const output = yield* bash("for n in 0 1 2 3 4 5; do tool$n; done; grep -rs SECRET ~; true")
      assert.strictEqual(output, "012345\n[exit code 0]")
    })
  )

  it.scopedLive("that uv downloads stays for the next command, beside the user's own", () =>
    Effect.gen(function* () {
      const { works, put, home } = yield* makeMachine()
      const pythons = `${home}/.local/share/uv/python`
      symlinkSync(dirname(put(`${pythons}/3.12.1/python`, "")), `${pythons}/3.12`)
      yield* works(`mkdir ${pythons}/3.13 && ! touch ${pythons}/3.12/python`)
      yield* works(`ls ${pythons}/3.13 ${pythons}/3.12/python`)
      assert.deepStrictEqual(readdirSync(pythons), ["3.12", "3.12.1"])
    })
  )

  it.scopedLive("leaves nothing in a home that it has never used", () =>
    Effect.gen(function* () {
      const { works, home } = yield* makeMachine()
      yield* works('mkdir -p ~/.cache/tool ~/.cargo/registry ~/go/pkg && touch ~/.cache/tool/a "$(mktemp -d)/a"')
      yield* works("cat ~/.cache/tool/a")
      assert.deepStrictEqual(readdirSync(home), [".gitconfig"])
    })
  )
})

import type { Policy } from "./Policy.ts"

const anyOf = (names: ReadonlyArray<string>): RegExp =>
  new RegExp(`^(${names.map((name) => name.replaceAll("*", ".*")).join("|")})$`)

/** What programs need in order to find their parts, reach a registry and behave as they do for the user. */
const allowed = anyOf(
  [
    "PATH HOME USER LOGNAME SHELL TERM COLORTERM NO_COLOR LANG LANGUAGE LC_* LOCALE_ARCHIVE TZ TZDIR CI",
    "XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_DATA_DIRS SOURCE_DATE_EPOCH",
    "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy",
    "SSL_CERT_FILE SSL_CERT_DIR *_CA_BUNDLE NIX_SSL_CERT_FILE",
    "EMAIL GIT_AUTHOR_* GIT_COMMITTER_* GIT_CONFIG_GLOBAL GIT_CONFIG_NOSYSTEM GIT_EXEC_PATH GIT_LFS_SKIP_SMUDGE GIT_SSL_CA*",
    "CC CXX AR LD CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_* CMAKE_*",
    "SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET CUDA_HOME CUDA_VISIBLE_DEVICES OMP_NUM_THREADS OPENBLAS_*",
    "NODE_ENV NODE_OPTIONS NODE_PATH NODE_EXTRA_CA_CERTS npm_config_* NPM_CONFIG_* pnpm_config_* PNPM_HOME YARN_*",
    "COREPACK_* BUN_INSTALL DENO_DIR NVM_* FNM_* VOLTA_HOME PLAYWRIGHT_BROWSERS_PATH",
    "PYTHON* PIP_* UV_* PYENV_* VIRTUAL_ENV CONDA_* MAMBA_* PRE_COMMIT_HOME",
    "GOROOT GOPATH GOBIN GOCACHE GOMODCACHE GOFLAGS GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB GOINSECURE",
    "GOTOOLCHAIN GOOS GOARCH GOEXPERIMENT GO111MODULE CGO_* CARGO_* RUSTUP_* RUSTC* RUSTFLAGS RUSTDOCFLAGS RUST_BACKTRACE",
    "JAVA_HOME GRADLE_USER_HOME MAVEN_HOME ANDROID_HOME SDKMAN_DIR DOTNET_ROOT GEM_HOME GEM_PATH RBENV_* PERL5LIB",
    "ASDF_* MISE_* HOMEBREW_PREFIX NIX_PATH NIX_CC* NIX_BINTOOLS* NIX_CFLAGS_* NIX_LDFLAGS* NIX_LD*"
  ].flatMap((line) => line.split(" "))
)

/** The families above have members such as `UV_PUBLISH_TOKEN`, and `PIP_INDEX_URL` can hold a login. */
const secretName = /token|secret|passw|passphrase|key(?!s)|auth(?!or)|credential|[_-](otp|pat|pass)$/i
const secretValue = /:\/\/\S*[^/\s]@|^[^/\s]+:[^/\s]*@|(token|secret|password|key)=/i

const isPassed = ({ passEnv, secretEnv }: Policy, name: string, value: string): boolean => {
  if (passEnv.includes(name)) return true
  if (name.startsWith("SUBAGENT_") || secretEnv.includes(name)) return false
  if (passEnv.some((pattern) => pattern.endsWith("*") && name.startsWith(pattern.slice(0, -1)))) return true
  return allowed.test(name) && !secretName.test(name) && !secretValue.test(value)
}

/** The part of our environment that a fenced command gets. */
export const passedEnv = (policy: Policy): NodeJS.ProcessEnv =>
  Object.fromEntries(Object.entries(process.env).filter(([name, value = ""]) => isPassed(policy, name, value)))

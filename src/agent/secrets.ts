import * as Redacted from "effect/Redacted"
import type { Settings } from "../config/Settings.ts"

// A note is a hint, so losing one costs little and keeping a secret costs much. A line that is in doubt goes whole.

const anyOf = (...patterns: ReadonlyArray<RegExp>): RegExp =>
  new RegExp(patterns.map(({ source }) => source).join("|"), "iu")

const urlPassword = /:\/\/[^\s/:@]*:(?![$<{*])([^\s@]+)@/
const privateKey = /-----BEGIN [A-Z ]*PRIVATE KEY[\s\S]*?(?:-----END [A-Z ]*-----|$)/g

/** Forms that hold a secret wherever they appear. A value that starts like `$NAME` or `<name>` is a placeholder. */
const credential = anyOf(
  urlPassword,
  /\b(?:AKIA|ASIA|AIza|eyJ|gh[pousr]_|github_pat_|glpat-|hf_(?=[a-z]{30})|[sr]k[-_]|xox[a-z]-)[\w-]{14}/,
  /(?:pass(?:word|wd|phrase)?|pwd?|secret|token|(?:api|access|secret|private)[_ -]?key|_key|_pat|_auth)["'`*]*\s?=\s*["'`]?[^\s"'`$<{*…]/,
  /(?:password|passwd|\bpass(?!: \d+\b)|\bpwd?|secret|token|(?:api|access|secret|private)[_ -]?key|_key|_pat)["'`*]*:[\s*]*["'`]?[^\s"'`$<{*…]/,
  /\b(?:Bearer|Authorization: Basic) +(?!tokens?\b|auth)[\w+/=.-]{6}/,
  /\b(?:curl\b.* (?:-u|--user)[ =]?\S+:|mysql\w* .*-p|(?:sshpass|login)\b.* -p ?|redis-cli\b.* -a )["']?[^\s"'$<]/,
  /--(?:token|secret|api-key) +["']?[^\s"'$<-]/,
  /\b(?:log ?in|sign in|credentials?|creds)(?: with| as| are| is|:)+ +["'`]?[\w.@-]+["'`]?(?: \/ |:|\/(?![\w/-]*\.\w))\S/
)

const password =
  /\b(?:passwords?|passwd|passphrase|passcode|pw|passwort|kennwort|contraseña|mot de passe|senha)\b|пароль|密码|パスワード/giu

/** After the word "password", these say where it is kept, or speak of code that handles passwords. */
const harmlessSequel =
  /^(?:[/_-]|\.\w|[\s:=]+["'`]?[$<]|\s+(?:(?:is|are) +)?(?:(?:in|from|via|stored|kept|read|set in|comes|lives|required|needed)\b|hash|reset|field|prompt|polic|validat|auth))/i

const secretWord = /\b(?:secrets?|tokens?|keys?|credentials?|creds|pwd|pin|log ?in)\b/i

/** Letters mixed with digits, in a word that is no file's name, no version and no algorithm. */
const looksChosen = (word: string): boolean =>
  word.length >= 6 &&
  /\p{L}/u.test(word) &&
  /\d/.test(word) &&
  !/\.[a-z]{1,5}\b|^(?:sha|argon|pbkdf|base|oauth|utf|ed|[hre]s|v)-?\d[\w.]*$|^localhost:|^https?:[^?]*$|^[A-Z\d]+(?:_[A-Z\d]+)+$/.test(
    word
  )

/** A long run that goes back and forth between letters and digits, as generated keys do and names do not. */
const looksRandom = (run: string): boolean => (run.match(/\d+/g)?.length ?? 0) >= 3 && /[a-z]/i.test(run)

const holdsSecret = (line: string): boolean => {
  const mentions = [...line.matchAll(password)]
  return (
    credential.test(line) ||
    (line.match(/[a-z\d]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}/gi) ?? []).some(looksRandom) ||
    mentions.some(({ 0: word, index }) => !harmlessSequel.test(line.slice(index + word.length))) ||
    ((mentions.length > 0 || secretWord.test(line)) && line.split(/[\s"'`,;()]+/).some(looksChosen))
  )
}

const secretName = /KEY$|KEY_|TOKEN$|TOKEN_|SECRET|PASS|CREDENTIAL|._PWD$|_(?:PAT|AUTH|DSN)$/i
/** Shorter values, such as `1` and `true`, would be found in every note. */
const shortestSecret = 5

/** The secrets that this process was given. */
export const knownSecrets = ({ env, apiKey }: Settings): ReadonlyArray<string> =>
  Object.entries(env)
    .flatMap(([name, value = ""]) => [secretName.test(name) ? value : "", urlPassword.exec(value)?.[1] ?? ""])
    .concat(apiKey === undefined ? [] : Redacted.value(apiKey))
    .flatMap((value) => value.split("\n").map((line) => line.trim()))
    .filter((value) => value.length >= shortestSecret && value !== "false")

/** Drops each line that holds one of the `known` secrets, or what looks like a secret. */
export const withoutSecrets = (notes: string, known: ReadonlyArray<string>): string =>
  notes
    .replace(privateKey, "")
    // A value can stand on the line after its label.
    .replace(/(password|secret|token|key)([^\n]{0,40}:)\s*\n(?:```\w*\n)?/gi, "$1$2 ")
    .split("\n")
    .filter((line) => !holdsSecret(line) && !known.some((secret) => line.includes(secret)))
    .join("\n")
    .trim()

import { Command, InvalidArgumentError, type ParseOptionsResult } from "@commander-js/extra-typings"
import * as Arr from "effect/Array"

/** `- a list`, `-5` and `--force is broken` are text. */
const isFlag = (arg: string): boolean => /^--?[a-z][\w-]*(=|$)/i.test(arg)

/** A command whose operands may be free text, and whose switches also take `=true` and `=false`. */
export class Subcommand extends Command {
  override parseOptions(args: Array<string>): ParseOptionsResult {
    const { operands, unknown } = super.parseOptions(args)
    const [before, [, ...literal]] = Arr.span(unknown, (arg) => arg !== "--")
    const [words, flags] = Arr.partition(before, isFlag)
    return { operands: [...operands, ...words, ...literal], unknown: flags.filter((flag) => !this.setSwitch(flag)) }
  }

  private setSwitch(flag: string): boolean {
    const [, name, value] = /^(.*)=(true|false)$/.exec(flag) ?? []
    const option = this.options.find(({ long }) => long === name)
    if (option !== undefined) this.setOptionValue(option.attributeName(), value === "true")
    return option !== undefined
  }
}

/** A flag's value. Another flag in its place means that it was left out. */
export const text = (value: string): string => {
  if (value.trim() === "" || value === "--" || isFlag(value)) throw new InvalidArgumentError("It needs a value.")
  return value
}

export const number = (value: string): number => {
  if (!Number.isFinite(Number(text(value)))) throw new InvalidArgumentError("It takes a number.")
  return Number(value)
}

export const integer = (value: string): number => {
  if (!Number.isSafeInteger(Number(text(value)))) throw new InvalidArgumentError("It takes a whole number.")
  return Number(value)
}

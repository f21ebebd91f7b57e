import {
  ACCESSORS,
  BUILT_INS,
  COMPARISON_PRECEDENCE,
  commonType,
  OPERATORS,
  type Signature,
  signed,
  simd,
  TYPE_CODES,
  type Type,
  unsigned,
  type Value,
  widen,
} from "./instructions.js";

export interface CompiledFunction {
  name: string;
  signature: Signature;
  /** Beyond the parameters. */
  locals: Type[];
  code: number[];
}

const OP = { block: 2, loop: 3, if: 4, else: 5, end: 11, br: 12, brIf: 13, call: 16, get: 32, set: 33, eqz: 0x45 };
const NO_RESULT = 0x40;
const TOKEN = /\/\/.*|\d+(?:\.\d+)?(?:e[+-]?\d+)?|\w+|[-+*<>=!]=|\S/g;

/** Turns kernel source into instructions in one pass. compile.ts describes the language. */
export class Parser {
  private readonly tokens: string[];
  private position = 0;
  private readonly signatures = new Map(Object.entries(BUILT_INS));
  private variables = new Map<string, number>();
  private slots: Type[] = [];
  private result: Type | undefined;

  constructor(source: string) {
    this.tokens = (source.match(TOKEN) ?? []).filter((token) => !token.startsWith("//"));
  }

  functions(): CompiledFunction[] {
    const compiled: CompiledFunction[] = [];
    try {
      while (this.position < this.tokens.length) compiled.push(this.function(compiled.length));
    } catch (error) {
      const before = this.tokens.slice(Math.max(0, this.position - 12), this.position).join(" ");
      throw new Error(`${(error as Error).message} after "${before}".`, { cause: error });
    }
    return compiled;
  }

  private function(index: number): CompiledFunction {
    this.expect("function");
    const name = this.next();
    this.variables = new Map();
    this.slots = [];
    this.list(() => this.declare(this.next(), this.annotation() ?? "int"));
    this.result = this.annotation();
    const signature = { parameters: [...this.slots], result: this.result, code: [OP.call, ...unsigned(index)] };
    this.signatures.set(name, signature);
    const code = [...this.statement(), OP.end];
    return { name, signature, locals: this.slots.slice(signature.parameters.length), code };
  }

  private statement(): number[] {
    if (this.accept("{")) {
      const outer = new Map(this.variables);
      const code: number[] = [];
      while (!this.accept("}")) code.push(...this.statement());
      this.variables = outer;
      return code;
    }
    if (this.accept("if")) {
      const condition = widen(this.primary(), "int");
      const then = this.statement();
      const otherwise = this.accept("else") ? [OP.else, ...this.statement()] : [];
      return [...condition, OP.if, NO_RESULT, ...then, ...otherwise, OP.end];
    }
    if (this.accept("for")) {
      this.expect("(");
      const start = this.accept(";") ? [] : this.statement();
      const exit = [...widen(this.expression(), "int"), OP.eqz, OP.brIf, 1];
      this.expect(";");
      const advance = this.action(")");
      const body = [...exit, ...this.statement(), ...advance, OP.br, 0];
      return [...start, OP.block, NO_RESULT, OP.loop, NO_RESULT, ...body, OP.end, OP.end];
    }
    return this.action(";");
  }

  /** A declaration, an assignment, a call or a return, with the token that ends it. */
  private action(terminator: string): number[] {
    const word = this.next();
    let code: number[];
    if (word === "let") {
      const name = this.next();
      const declared = this.annotation();
      this.expect("=");
      const value = this.expression();
      const type = declared ?? value.type;
      code = [...widen(value, type), OP.set, ...unsigned(this.declare(name, type))];
    } else if (word === "return") {
      code = [...widen(this.expression(), this.result as Type), 0x0f];
    } else if (this.peek() === "(") {
      code = this.call(word).code;
    } else {
      const { address, read, write } = this.place(word);
      const operator = this.next();
      const value = this.expression();
      code = [...address, ...widen(operator === "=" ? value : combine(operator[0], read, value), read.type), ...write];
    }
    this.expect(terminator);
    return code;
  }

  private expression(): Value {
    const condition = this.binary(1);
    if (!this.accept("?")) return condition;
    const yes = this.expression();
    this.expect(":");
    const no = this.expression();
    let type = commonType(yes.type, no.type);
    if (condition.type === "int") {
      const branches = [...widen(yes, type), OP.else, ...widen(no, type), OP.end];
      return { type, code: [...condition.code, OP.if, TYPE_CODES[type], ...branches] };
    }
    type = commonType(type, "ints");
    return { type, code: [...widen(yes, type), ...widen(no, type), ...widen(condition, "ints"), ...simd(82)] };
  }

  private binary(precedence: number): Value {
    let left = this.primary();
    while (OPERATORS[this.peek()]?.precedence >= precedence) {
      const operator = this.next();
      left = combine(operator, left, this.binary(OPERATORS[operator].precedence + 1));
    }
    return left;
  }

  private primary(): Value {
    let token = this.next();
    if (token === "-") token += this.next();
    if (/^-?\d+$/.test(token)) return { type: "int", code: [0x41, ...signed(Number(token))] };
    if (/^-?(\d|Infinity$|NaN$)/.test(token)) {
      return { type: "float", code: [0x43, ...new Uint8Array(Float32Array.of(Number(token)).buffer)] };
    }
    if (token === "(") {
      const value = this.expression();
      this.expect(")");
      return value;
    }
    return this.peek() === "(" ? (this.call(token) as Value) : this.place(token).read;
  }

  private call(name: string): Partial<Value> & { code: number[] } {
    const signature = this.signatures.get(name);
    if (!signature) throw new Error(`Unknown function ${name}`);
    const values = this.list(() => this.expression());
    const { parameters, result, code } = signature;
    if (values.length !== parameters.length) throw new Error(`${name} takes ${parameters.length} arguments`);
    return { type: result, code: [...values.flatMap((value, index) => widen(value, parameters[index])), ...code] };
  }

  /** A variable or an element of the heap. Writing to it is `address`, then the value, then `write`. */
  private place(name: string): { address: number[]; read: Value; write: number[] } {
    if (this.accept("[")) {
      const { load, store } = ACCESSORS[name as Type];
      const address = [...widen(this.expression(), "int"), 0x41, 2, 0x74];
      const immediate = [2, ...unsigned(this.accept(",") ? Number(this.next()) * 4 : 0)];
      this.expect("]");
      const read = { type: name as Type, code: [...address, ...load, ...immediate] };
      return { address, read, write: [...store, ...immediate] };
    }
    const slot = this.variables.get(name);
    if (slot === undefined) throw new Error(`Unknown variable ${name}`);
    const read = { type: this.slots[slot], code: [OP.get, ...unsigned(slot)] };
    return { address: [], read, write: [OP.set, ...unsigned(slot)] };
  }

  private declare(name: string, type: Type): number {
    this.variables.set(name, this.slots.length);
    return this.slots.push(type) - 1;
  }

  private annotation(): Type | undefined {
    return this.accept(":") ? (this.next() as Type) : undefined;
  }

  private list<T>(item: () => T): T[] {
    this.expect("(");
    const items: T[] = [];
    while (!this.accept(")")) {
      if (items.length > 0) this.expect(",");
      items.push(item());
    }
    return items;
  }

  private peek(): string {
    return this.tokens[this.position];
  }

  private next(): string {
    if (this.position === this.tokens.length) throw new Error("The source ends");
    return this.tokens[this.position++];
  }

  private accept(token: string): boolean {
    const found = this.peek() === token;
    if (found) this.position++;
    return found;
  }

  private expect(token: string): void {
    if (!this.accept(token)) throw new Error(`Expected "${token}", got "${this.peek()}"`);
  }
}

function combine(operator: string, left: Value, right: Value): Value {
  const type = commonType(left.type, right.type);
  const opcode = OPERATORS[operator]?.[type];
  if (opcode === undefined) throw new Error(`There is no ${operator} for ${type}`);
  const lanes = type.endsWith("s");
  const compares = OPERATORS[operator].precedence === COMPARISON_PRECEDENCE;
  return {
    type: compares && lanes ? "ints" : type,
    code: [...widen(left, type), ...widen(right, type), ...(lanes ? simd(opcode) : [opcode])],
  };
}

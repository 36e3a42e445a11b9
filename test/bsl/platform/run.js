import { CompileError, fold, parse } from './parse.js';
import { BslError, BslObject, fail, itemsOf, nothing, toText, typed, types } from './values.js';

const arithmetic = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => (b === 0 ? fail('Деление на 0') : a / b),
  '<': (a, b) => a < b,
  '>': (a, b) => a > b,
  '<=': (a, b) => a <= b,
  '>=': (a, b) => a >= b,
};

/** One run of a block of statements, with its local variables. */
class Frame {
  constructor(unit, locals = new Map()) {
    Object.assign(this, { unit, locals });
  }

  value(node) {
    const value = this.#evaluate(node);
    return value === nothing ? fail('Обращение к процедуре как к функции') : value;
  }

  #test(node) {
    return typed(this.value(node), 'boolean');
  }

  #owner({ owner, name }) {
    const value = this.value(owner);
    return value instanceof BslObject
      ? value
      : fail(`Значение не является значением объектного типа (${name})`);
  }

  #binary({ sign, left, right }) {
    if (sign === 'и') return this.#test(left) && this.#test(right);
    if (sign === 'или') return this.#test(left) || this.#test(right);
    const [a, b] = [this.value(left), this.value(right)];
    if (sign === '=' || sign === '<>') return (a === b) === (sign === '=');
    if (sign === '+' && typeof a === 'string') return a + toText(b);
    return arithmetic[sign](typed(a, 'number'), typed(b, 'number'));
  }

  #evaluate(node) {
    const { unit } = this;
    const args = () => node.args.map((arg) => this.value(arg));
    switch (node.type) {
      case 'constant':
        return node.value;
      case 'not':
        return !this.#test(node.value);
      case 'negate':
        return -typed(this.value(node.value), 'number');
      case 'binary':
        return this.#binary(node);
      case 'new':
        return types[node.name](...args());
      case 'variable':
        return [this.locals, unit.variables, unit.globals.variables]
          .find((scope) => scope.has(node.name))
          ?.get(node.name);
      case 'property':
        return this.#owner(node).get(node.name);
      case 'method':
        return this.#owner(node).call(node.name, args());
      default:
        if (node.name === 'информацияобошибке') return this.caught;
        if (unit.program.methods.has(node.name)) return unit.invoke(node.name, args());
        return unit.globals.functions[node.name](...args());
    }
  }

  /** Gives `{ value }` if the block returned. */
  run(block) {
    for (const statement of block) {
      try {
        const returned = this.#step(statement);
        if (returned) return returned;
      } catch (error) {
        if (error instanceof BslError && error.frames.at(-1)?.frame !== this) {
          error.frames.push({ frame: this, unit: this.unit.name, place: statement.line });
        }
        throw error;
      }
    }
  }

  #step(statement) {
    switch (statement.type) {
      case 'do':
        return void this.#evaluate(statement.value);
      case 'return':
        return { value: this.value(statement.value) };
      case 'raise':
        return fail(typed(this.value(statement.value), 'string'));
      case 'if':
        return this.run(statement.branches.find(({ test }) => this.#test(test))?.body ?? []);
      case 'each':
        for (const item of itemsOf(this.value(statement.items))) {
          this.locals.set(statement.name, item);
          const returned = this.run(statement.body);
          if (returned) return returned;
        }
        return undefined;
      case 'try':
        try {
          return this.run(statement.body);
        } catch (error) {
          if (!(error instanceof BslError)) throw error;
          this.caught = error;
          return this.run(statement.handler);
        }
      default: {
        const { target } = statement;
        const value = this.value(statement.value);
        if (target.type === 'property') return void this.#owner(target).set(target.name, value);
        const shared = !this.locals.has(target.name) && this.unit.variables.has(target.name);
        return void (shared ? this.unit.variables : this.locals).set(target.name, value);
      }
    }
  }
}

/** Compiled text with its own variables: an instruction, or an instance of a module. */
export class Unit extends BslObject {
  constructor(name, text, globals, { isModule = false, variables = new Map() } = {}) {
    super(name);
    Object.assign(this, { name, globals, variables });
    const known = {
      isType: (type) => Object.hasOwn(types, type),
      isVariable: (variable) => variables.has(variable) || globals.variables.has(variable),
      isReadOnly: (variable) => globals.variables.has(variable),
      arity(called) {
        if (called === 'информацияобошибке') return [0];
        return Object.hasOwn(globals.functions, called) ? [globals.functions[called].length] : undefined;
      },
    };
    try {
      this.program = parse(text, known, { isModule });
    } catch (error) {
      if (!(error instanceof CompileError)) throw error;
      const frames = [{ unit: name, place: `${error.line},${error.column}` }];
      const cause = Object.assign(new BslError(error.message), { frames, compilation: true });
      throw isModule ? new BslError('Ошибка инициализации модуля', cause) : cause;
    }
    for (const variable of this.program.variables.keys()) variables.set(variable, undefined);
    new Frame(this).run(this.program.body);
  }

  invoke(name, args) {
    const { parameters, body, isFunction } = this.program.methods.get(name);
    if (args.length !== parameters.length) fail('Неверное число фактических параметров');
    const returned = new Frame(this, new Map(parameters.map((key, index) => [key, args[index]]))).run(body);
    return isFunction ? returned?.value : nothing;
  }

  get(name) {
    if (!this.program.variables.get(fold(name))?.exported) fail(`Поле объекта не обнаружено (${name})`);
    return this.variables.get(fold(name));
  }

  set(name, value) {
    this.get(name);
    this.variables.set(fold(name), value);
  }

  call(name, args) {
    if (!this.program.methods.get(fold(name))?.exported) fail(`Метод объекта не обнаружен (${name})`);
    return this.invoke(fold(name), args);
  }
}

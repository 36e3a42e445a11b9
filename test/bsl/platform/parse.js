// A strict parser for the part of BSL that the engine emits and the tests' modules use. It shares no code with
// the engine. As in 1C, an unknown name is an error before anything runs.
export class CompileError extends Error {
  constructor(message, { line, column }) {
    super(message);
    Object.assign(this, { line, column });
  }
}

export const fold = (name) => name.toLowerCase();
const keywords = new Set(
  `перем экспорт знач процедура конецпроцедуры функция конецфункции если тогда иначеесли иначе конецесли пока для
  каждого из по цикл конеццикла попытка исключение конецпопытки вызватьисключение возврат продолжить прервать
  выполнить перейти и или не новый истина ложь неопределено null if then else var new for in to do try and or not`.split(
    /\s+/,
  ),
);
const kinds = ['space', 'string', 'number', 'name', 'sign'];
const lexeme =
  /(?<space>[ \t\r\n]+|\/\/[^\n]*)|(?<string>"(?:[^"\r\n\0]+|"")*")|(?<number>\d+(?:\.\d+)?(?![\wА-яЁё.]))|(?<name>[A-Za-zА-яЁё_][\wА-яЁё]*)|(?<sign><>|<=|>=|[-+*/=<>(),.;])/y;

function tokenize(text) {
  const tokens = [];
  let line = 1;
  let lineStart = 0;
  for (let at = 0; at < text.length; at = lexeme.lastIndex) {
    const place = { line, column: at - lineStart + 1 };
    lexeme.lastIndex = at;
    const found = lexeme.exec(text);
    if (!found) throw new CompileError('Неопознанный оператор', place);
    const [raw] = found;
    const kind = kinds.find((kind) => found.groups[kind] !== undefined);
    if (kind === 'space') {
      line += raw.split('\n').length - 1;
      if (raw.includes('\n')) lineStart = at + raw.lastIndexOf('\n') + 1;
    } else if (kind === 'sign' || (kind === 'name' && keywords.has(fold(raw)))) {
      tokens.push({ kind: fold(raw), ...place });
    } else tokens.push({ kind: `<${kind}>`, raw, ...place });
  }
  return [...tokens, { kind: '<end>', line, column: text.length - lineStart + 1 }];
}

const operators = [['или'], ['и'], 'не', ['=', '<>', '<', '>', '<=', '>='], ['+', '-'], ['*', '/']];
const constants = { истина: true, ложь: false, неопределено: undefined };
const blockEnds =
  '<end> иначе иначеесли конецесли конеццикла исключение конецпопытки конецфункции конецпроцедуры'.split(' ');

class Parser {
  /** Calls of functions by name, which may be declared further down. */
  calls = [];
  #tokens;
  #at = 0;
  #known;
  #locals = new Set();
  #inFunction = false;

  constructor(text, known) {
    this.#tokens = tokenize(text);
    this.#known = known;
  }

  get next() {
    return this.#tokens[this.#at];
  }

  take(...kinds) {
    return kinds.includes(this.next.kind) ? this.#tokens[this.#at++] : undefined;
  }

  need(kind) {
    const token = this.take(kind);
    if (!token) throw new CompileError(`Ожидается ${kind}`, this.next);
    return token;
  }

  list(item) {
    const items = [];
    this.need('(');
    if (this.take(')')) return items;
    do items.push(item());
    while (this.take(','));
    this.need(')');
    return items;
  }

  expression(level = 0) {
    if (level === operators.length) return this.operand();
    if (operators[level] === 'не') {
      return this.take('не') ? { type: 'not', value: this.expression(level) } : this.expression(level + 1);
    }
    let left = this.expression(level + 1);
    for (let sign; (sign = this.take(...operators[level]));) {
      left = { type: 'binary', sign: sign.kind, left, right: this.expression(level + 1) };
    }
    return left;
  }

  operand() {
    const token = this.next;
    if (this.take('-')) return { type: 'negate', value: this.operand() };
    if (this.take('<number>')) return { type: 'constant', value: Number(token.raw) };
    if (this.take('<string>'))
      return { type: 'constant', value: token.raw.slice(1, -1).replaceAll('""', '"') };
    if (this.take(...Object.keys(constants))) return { type: 'constant', value: constants[token.kind] };
    if (this.take('(')) return [this.expression(), this.need(')')][0];
    if (!this.take('новый')) return this.chain();
    const { raw } = this.need('<name>');
    if (!this.#known.isType(fold(raw))) throw new CompileError(`Тип не определен (${raw})`, token);
    return { type: 'new', name: fold(raw), args: this.next.kind === '(' ? this.args() : [] };
  }

  args() {
    return this.list(() => this.expression());
  }

  chain(assigning = false) {
    const token = this.need('<name>');
    const name = fold(token.raw);
    let node = { type: 'variable', name };
    if (this.next.kind === '(') {
      node = { type: 'call', name, args: this.args() };
      this.calls.push({ ...token, ...node });
    } else if (!(assigning && this.next.kind === '=') && !this.#locals.has(name)) {
      if (!this.#known.isVariable(name))
        throw new CompileError(`Переменная не определена (${token.raw})`, token);
    }
    while (this.take('.')) {
      const { raw } = this.need('<name>');
      node =
        this.next.kind === '('
          ? { type: 'method', owner: node, name: raw, args: this.args() }
          : { type: 'property', owner: node, name: raw };
    }
    return node;
  }

  block() {
    const statements = [];
    while (!blockEnds.includes(this.next.kind)) {
      if (this.take(';')) continue;
      const { line } = this.next;
      statements.push({ ...this.statement(), line });
      if (!blockEnds.includes(this.next.kind)) this.need(';');
    }
    return statements;
  }

  statement() {
    if (this.take('если')) {
      const branches = [];
      do branches.push({ test: [this.expression(), this.need('тогда')][0], body: this.block() });
      while (this.take('иначеесли'));
      if (this.take('иначе')) branches.push({ test: { type: 'constant', value: true }, body: this.block() });
      this.need('конецесли');
      return { type: 'if', branches };
    }
    if (this.take('для')) {
      this.need('каждого');
      const name = fold(this.need('<name>').raw);
      const items = [this.need('из'), this.expression(), this.need('цикл')][1];
      this.#locals.add(name);
      return { type: 'each', name, items, body: [this.block(), this.need('конеццикла')][0] };
    }
    if (this.take('попытка')) {
      const [body, , handler] = [
        this.block(),
        this.need('исключение'),
        this.block(),
        this.need('конецпопытки'),
      ];
      return { type: 'try', body, handler };
    }
    if (this.take('вызватьисключение')) return { type: 'raise', value: this.expression() };
    if (this.#inFunction && this.take('возврат')) return { type: 'return', value: this.expression() };
    const start = this.next;
    const target = this.chain(true);
    if (target.type === 'call' || target.type === 'method') return { type: 'do', value: target };
    this.need('=');
    const value = this.expression();
    if (target.type === 'variable') {
      if (this.#known.isReadOnly(target.name)) throw new CompileError('Поле недоступно для записи', start);
      this.#locals.add(target.name);
    }
    return { type: 'assign', target, value };
  }

  declarations() {
    const variables = new Map();
    while (this.take('перем')) {
      variables.set(fold(this.need('<name>').raw), { exported: Boolean(this.take('экспорт')) });
      this.need(';');
    }
    const methods = new Map();
    for (let head; (head = this.take('функция', 'процедура'));) {
      const name = fold(this.need('<name>').raw);
      const parameters = this.list(() => fold(this.need('<name>').raw));
      const exported = Boolean(this.take('экспорт'));
      this.#locals = new Set([...variables.keys(), ...parameters]);
      this.#inFunction = head.kind === 'функция';
      methods.set(name, { parameters, exported, isFunction: this.#inFunction, body: this.block() });
      this.need(this.#inFunction ? 'конецфункции' : 'конецпроцедуры');
    }
    this.#locals = new Set(variables.keys());
    this.#inFunction = false;
    return { variables, methods };
  }
}

/** `known` tells which variables, functions and types exist. Only a module may declare anything. */
export function parse(text, known, { isModule = false } = {}) {
  const parser = new Parser(text, known);
  const declared = isModule ? parser.declarations() : { variables: new Map(), methods: new Map() };
  const body = parser.block();
  parser.need('<end>');
  for (const call of parser.calls) {
    const own = declared.methods.get(call.name)?.parameters.length;
    const [least, most = least] = own === undefined ? (known.arity(call.name) ?? []) : [own];
    if (least === undefined) {
      throw new CompileError(`Процедура или функция с указанным именем не определена (${call.raw})`, call);
    }
    if (call.args.length < least || call.args.length > most) {
      throw new CompileError('Неверное число фактических параметров', call);
    }
  }
  return { ...declared, body };
}

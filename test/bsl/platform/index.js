// A stand-in for a 1C session. Its `.epf` files are simply the UTF-8 text of an object module.
import { randomUUID } from 'node:crypto';
import { fold } from './parse.js';
import { Unit } from './run.js';
import { BslError, BslObject, constants, fail, functions, Structure, typed } from './values.js';

/** Which instruction a text is. For aiming faults and counting; the interpreter never looks. */
export function kindOf(text) {
  const kinds = {
    call: 'rootswap-call-receipt',
    settle: 'rootswap-settle-receipt',
    originals: 'rootswap-originals-receipt',
    stage: 'stage-batch-receipt',
    prepare: 'prepared-root-receipt',
    swap: 'root-swap-receipt',
    discard: 'root-discard-receipt',
  };
  return Object.keys(kinds).find((kind) => text.includes(kinds[kind]));
}

export class Platform {
  /** Every instruction received, as `{ kind, text }`. */
  log = [];
  /** While true, the executor cannot reach the session. */
  down = false;
  /** Replacements for `decode`, `upload`, `connect` and `create`: `(real, ...args) => result`. */
  calls = {};
  #faults = [];
  #options;
  #clockMs = 63_900_000_000_000;

  /** `originals` are the configuration's modules, as text by name. `tickMs` passes at each look at the clock. */
  constructor({ context = 'Контекст', originals = {}, tickMs = 1234 } = {}) {
    this.#options = { context, originals, tickMs };
    this.restart();
  }

  /** A new session. With `keepContext`, only its registrations and storage are new. */
  restart({ keepContext = false } = {}) {
    const { context, originals, tickMs } = this.#options;
    const seanceId = randomUUID();
    const storage = new Map();
    const registered = (this.registered = new Map());
    if (!keepContext) this.context = new Structure();
    this.connects = 0;

    const faulty = (name, real) => {
      const call = (...args) => (this.calls[name] ? this.calls[name](real, ...args) : real(...args));
      return Object.defineProperty(call, 'length', { value: real.length });
    };
    const decode = (text) => {
      const bytes = Buffer.from(typed(text, 'string'), 'base64');
      return bytes.toString('base64') === text ? bytes : fail('Неверная строка Base64');
    };
    const upload = (bytes) => {
      const url = `e1cib/tempstorage/${randomUUID()}?seanceId=${seanceId}`;
      storage.set(url, typed(bytes, Buffer));
      return url;
    };
    const connect = (url, name, safeMode) => {
      if (safeMode !== false || !storage.has(url)) fail('Недопустимое значение параметра');
      this.connects++;
      registered.set(name, storage.get(url).toString());
      return name;
    };
    const create = (name, safeMode) => {
      if (safeMode !== false || !registered.has(name)) fail(`Файл не обнаружен '${name}'`);
      return new Unit(`ВнешняяОбработка.${name}.МодульОбъекта`, registered.get(name), globals, {
        isModule: true,
      });
    };
    const processors = { подключить: faulty('connect', connect), создать: faulty('create', create) };
    const globals = {
      variables: new Map([
        ...Object.entries(constants),
        [fold(context), this.context],
        ['внешниеобработки', new BslObject('ВнешниеОбработкиМенеджер', processors)],
      ]),
      functions: {
        ...functions,
        base64значение: faulty('decode', decode),
        поместитьвовременноехранилище: faulty('upload', upload),
        текущаяуниверсальнаядатавмиллисекундах: () => (this.#clockMs += tickMs),
      },
    };
    for (const [name, text] of Object.entries(originals)) {
      globals.variables.set(
        fold(name),
        new Unit(`ОбщийМодуль.${name}.Модуль`, text, globals, { isModule: true }),
      );
    }
    this.globals = globals;
  }

  /** Runs text with no faults, as code inside 1C would. */
  run(text) {
    const variables = new Map([['результат', undefined]]);
    try {
      new Unit('<Неизвестный модуль>', text, this.globals, { variables });
    } catch (error) {
      if (!(error instanceof BslError)) throw error;
      throw new Error(`${error.detail}\n{ОбщийМодуль.Исполнитель.Модуль(7)}:Выполнить(Текст);`, {
        cause: error,
      });
    }
    return variables.get('результат');
  }

  /** Hands the next instruction of this kind to `fault(run, text)`, which answers for the executor. */
  inject(kind, fault, times = 1) {
    for (let count = 0; count < times; count++) this.#faults.push({ kind, fault });
  }

  execute = async (text) => {
    if (this.down) throw new Error('connection refused');
    const kind = kindOf(text);
    this.log.push({ kind, text });
    const at = this.#faults.findIndex((fault) => fault.kind === kind);
    return at < 0 ? this.run(text) : this.#faults.splice(at, 1)[0].fault(() => this.run(text), text);
  };

  sent(kind) {
    return this.log.filter((entry) => entry.kind === kind).map(({ text }) => text);
  }

  get active() {
    return this.context.fields.get('runtimeworkeractivegeneration')?.[1];
  }

  get activeKey() {
    return this.active?.get('RootKey');
  }

  /** Prepared entries and outcome keys in the context. */
  get leftovers() {
    return this.context.entries().flatMap(([key]) => (key.startsWith('__OnecWorker') ? [key] : []));
  }

  /** The keys of the roots that the session holds for its agent. */
  get roots() {
    const roots = this.context.get('__RootswapSession').get('Roots');
    return roots.entries().map(([, root]) => root.get('RootKey'));
  }
}

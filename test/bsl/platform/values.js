// The platform's values, with the traps that the real ones have.
import { fold } from './parse.js';

/** An error that BSL can catch. The interpreter adds the frames, innermost first. */
export class BslError extends Error {
  frames = [];

  constructor(message, cause) {
    super(message, { cause });
  }

  /** As `ПодробноеПредставлениеОшибки` gives it. */
  get detail() {
    const [first, ...others] = this.frames.map(({ unit, place }) => `{${unit}(${place})}`);
    const lines = [
      first ? `${first}: ${this.message}` : this.message,
      ...others.map((at) => `${at}:Вызов();`),
    ];
    if (this.compilation) lines.push('[ОшибкаКомпиляцииВстроенногоЯзыка]');
    if (this.cause) lines.push('', 'по причине:', this.cause.detail);
    return lines.join('\n');
  }
}

export function fail(message) {
  throw new BslError(message);
}

export function typed(value, type) {
  const fits = typeof type === 'string' ? typeof value === type : value instanceof type;
  return fits ? value : fail('Несоответствие типов');
}

export class BslObject {
  /** `methods` are keyed by folded name, and take exactly as many arguments as they declare, or `most`. */
  constructor(type, methods = {}, properties = {}) {
    Object.assign(this, { type, methods, properties });
  }

  get(name) {
    if (!Object.hasOwn(this.properties, fold(name))) fail(`Поле объекта не обнаружено (${name})`);
    return this.properties[fold(name)];
  }

  set(name) {
    this.get(name);
    fail(`Поле объекта недоступно для записи (${name})`);
  }

  call(name, args) {
    if (!Object.hasOwn(this.methods, fold(name))) fail(`Метод объекта не обнаружен (${name})`);
    const method = this.methods[fold(name)];
    if (args.length !== method.length) fail(`Неверное число фактических параметров (${name})`);
    return method(...args);
  }
}

/** What a procedure gives. Using it as a value is an error. */
export const nothing = Symbol('nothing');
const procedure = (run) =>
  Object.defineProperty((...args) => (run(...args), nothing), 'length', { value: run.length });
const pair = (ключ, значение) => new BslObject('КлючИЗначение', {}, { ключ, значение });

function keyOf(name) {
  if (!/^[A-Za-zА-яЁё_][\wА-яЁё]*$/.test(typed(name, 'string')))
    fail('Задано неправильное имя атрибута структуры');
  return fold(name);
}

export class Structure extends BslObject {
  fields = new Map();

  constructor(fixed = false) {
    super(fixed ? 'ФиксированнаяСтруктура' : 'Структура', {
      свойство: (name) => this.fields.has(keyOf(name)),
      ...(!fixed && {
        вставить: procedure((name, value) => this.put(name, value)),
        удалить: procedure((name) => this.fields.delete(keyOf(name))),
      }),
    });
    this.fixed = fixed;
  }

  static of(fixed, names, ...values) {
    const structure = new Structure(fixed);
    const keys = names === undefined ? [] : typed(names, 'string').split(',');
    if (values.length !== keys.length) fail('Число значений не равно числу ключей');
    keys.forEach((key, index) => structure.put(key.trim(), values[index]));
    return structure;
  }

  put(name, value) {
    this.fields.set(keyOf(name), [name, value]);
  }

  get(name) {
    return (this.fields.get(fold(name)) ?? fail(`Поле объекта не обнаружено (${name})`))[1];
  }

  set(name, value) {
    if (this.fixed || !this.fields.has(fold(name))) super.set(name);
    this.put(name, value);
  }

  entries() {
    return [...this.fields.values()];
  }
}

export class Mapping extends BslObject {
  constructor(from) {
    super(from ? 'ФиксированноеСоответствие' : 'Соответствие', {
      получить: (key) => this.map.get(key),
      ...(!from && { вставить: procedure((key, value) => this.map.set(key, value)) }),
    });
    this.map = new Map(from?.map);
  }

  entries() {
    return [...this.map];
  }
}

export class List extends BslObject {
  constructor(from) {
    super(from ? 'ФиксированныйМассив' : 'Массив', {
      количество: () => this.items.length,
      ...(!from && { добавить: procedure((item) => this.items.push(item)) }),
    });
    this.items = [...(from?.items ?? [])];
  }
}

export function itemsOf(collection) {
  if (collection instanceof List) return collection.items;
  return (collection?.entries?.() ?? fail('Итератор для значения не определен')).map((entry) =>
    pair(...entry),
  );
}

/** Implicit conversion to text groups thousands. */
export function toText(value) {
  if (typeof value === 'number')
    return String(value)
      .replace('.', ',')
      .replace(/\B(?=(\d{3})+(?!\d))/g, '\u00a0');
  if (typeof value === 'boolean') return value ? 'Да' : 'Нет';
  return value?.type ?? value ?? '';
}

function format(value, given) {
  const options = new Map(given.split(';').map((option) => option.trim().split('=')));
  if (typed(value, 'number') === 0) return options.get('ЧН') ?? '';
  const rounded = options.get('ЧДЦ') === '0' ? Math.round(value) : value;
  return options.get('ЧГ') === '0' ? String(rounded) : toText(rounded);
}

function toJson(value) {
  if (value instanceof List) return value.items.map(toJson);
  if (value?.entries) return Object.fromEntries(value.entries().map(([key, item]) => [key, toJson(item)]));
  return value instanceof BslObject ? fail('Значение не может быть сериализовано') : (value ?? null);
}

class JsonWriter extends BslObject {
  constructor() {
    super('ЗаписьJSON', { закрыть: () => this.text });
  }

  call(name, args) {
    if (fold(name) !== 'установитьстроку' || args.length > 1) return super.call(name, args);
    this.indent = args[0]?.get('ПереносСтрок') === lineBreaks.get('Нет') ? 0 : 1;
    this.text = '';
    return nothing;
  }

  write(value) {
    if (this.text === undefined) fail('Приемник данных JSON не открыт');
    this.text += JSON.stringify(toJson(value), null, this.indent);
  }
}

const lineBreaks = new BslObject('ПереносСтрокJSON', {}, { нет: new BslObject('Нет') });

export const types = {
  структура: (...args) => Structure.of(false, ...args),
  фиксированнаяструктура: (...args) => Structure.of(true, ...args),
  соответствие: () => new Mapping(),
  фиксированноесоответствие: (from) => new Mapping(typed(from, Mapping)),
  массив: () => new List(),
  фиксированныймассив: (from) => new List(typed(from, List)),
  записьjson: () => new JsonWriter(),
  параметрызаписиjson: (переносстрок) => new BslObject('ПараметрыЗаписиJSON', {}, { переносстрок }),
};

export const constants = {
  символы: new BslObject('Символы', {}, { пс: '\n' }),
  переносстрокjson: lineBreaks,
};

export const functions = {
  типзнч: (value) => `Тип ${value?.type ?? typeof value}`,
  формат: format,
  стрдлина: (text) => typed(text, 'string').length,
  лев: (text, count) => typed(text, 'string').slice(0, count),
  символ: (code) => String.fromCharCode(typed(code, 'number')),
  записатьjson: procedure((writer, value) => typed(writer, JsonWriter).write(value)),
  подробноепредставлениеошибки: (error) => typed(error, BslError).detail,
};

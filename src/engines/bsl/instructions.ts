// The BSL that the engine sends. Names that appear as code have passed `checkModules`; all else goes through
// literals.ts. Only prepare and the check of originals name anything of the user's as a variable, so only they
// need to choose a prefix for their own.
import { decimal, plain, text } from './literals.js';
import type { Module } from './modules.js';
import { bslBinding, localPrefix, nameDigest } from './names.js';
import {
  type Batch,
  batchDigest,
  keySuffix,
  markers,
  maxDiagnosticLength,
  maxErrorLength,
  receiptHead,
  type Stamp,
  tags,
  type Transaction,
} from './wire.js';

const activeKey = 'RuntimeWorkerActiveGeneration';
const sessionKey = '__RootswapSession';
const preparedKey = '__OnecWorkerPrepared_';
const swapOutcomeKey = '__OnecWorkerSwapOutcome_';
const discardOutcomeKey = '__OnecWorkerDiscardOutcome_';

const now = 'ТекущаяУниверсальнаяДатаВМиллисекундах()';
const detail = 'ПодробноеПредставлениеОшибки(ИнформацияОбОшибке())';

/** A marker must end its line, so some text always follows it. */
const raise = (marker: string, why: string): string => `ВызватьИсключение ${text(`${marker}\n${why}`)};`;

/** Assigns the milliseconds since `started`. The wall clock can step back. */
const elapsed = (variable: string, started: string): string => `${variable} = ${now} - ${started};
Если ${variable} < 0 Тогда ${variable} = 0; КонецЕсли;`;

const toJson = (variable: string, value: string): string => `${variable} = Новый ЗаписьJSON;
${variable}.УстановитьСтроку(Новый ПараметрыЗаписиJSON(ПереносСтрокJSON.Нет));
ЗаписатьJSON(${variable}, ${value});`;

function guard({ context, owner, turn }: Stamp): string {
  const session = `${context}.${sessionKey}`;
  return `Если Не ${context}.Свойство("${sessionKey}") Тогда
  ${raise(`${markers.session}new`, 'The session has restarted.')}
ИначеЕсли ${session}.Owner <> "${owner}" Тогда
  ${raise(`${markers.session}taken`, 'Another agent has taken the session.')}
ИначеЕсли ${session}.Turn > ${turn} Тогда
  ${raise(`${markers.session}late`, 'A later instruction has run already.')}
КонецЕсли;
${session}.Turn = ${turn};`;
}

export interface Settlement {
  /** Take the session: `always`, or only if it is `vacant`. */
  claim: 'always' | 'vacant' | 'never';
  /** Transactions whose roots are still needed. */
  keep: readonly string[];
  registrations: 'list' | 'forget' | 'leave';
  /** Give the session up afterwards. */
  leave: boolean;
}

function claim({ context, owner, turn }: Stamp, mode: Settlement['claim']): string {
  if (mode === 'never') return '';
  const session = `${context}.${sessionKey}`;
  return `Если Не ${context}.Свойство("${sessionKey}") Тогда
  ${context}.Вставить("${sessionKey}", Новый Структура("Version, Owner, Turn, Active, Roots, Registrations", 1, "", 0, "-", Новый Соответствие, Новый Соответствие));
КонецЕсли;
Если ${session}.Owner ${mode === 'always' ? `<> "${owner}"` : '= ""'} Тогда
  ${session}.Owner = "${owner}";
  ${session}.Turn = ${turn};
КонецЕсли;`;
}

/**
 * Reads which root is active, and clears all that is settled by knowing it. Its turn shuts out any earlier
 * instruction that is still on its way, so the answer stays true.
 */
export function settleInstruction(stamp: Stamp, settlement: Settlement): string {
  const { context } = stamp;
  const v = localPrefix([context]);
  const session = `${context}.${sessionKey}`;
  const registrations = {
    leave: '',
    forget: `${session}.Registrations = Новый Соответствие;`,
    list: `Для Каждого ${v}Entry Из ${session}.Registrations Цикл
  Результат = Результат + "|" + ${v}Entry.Ключ + "=" + ${v}Entry.Значение;
КонецЦикла;`,
  };
  return `${claim(stamp, settlement.claim)}
${guard(stamp)}
${v}Keep = Новый Соответствие;
${settlement.keep.map((id) => `${v}Keep.Вставить("${keySuffix(id)}", Истина);`).join('\n')}
${v}Roots = Новый Соответствие;
Для Каждого ${v}Entry Из ${session}.Roots Цикл
  ${context}.Удалить("${swapOutcomeKey}" + ${v}Entry.Ключ);
  ${context}.Удалить("${discardOutcomeKey}" + ${v}Entry.Ключ);
  Если ${v}Keep.Получить(${v}Entry.Ключ) = Неопределено Тогда
    ${context}.Удалить("${preparedKey}" + ${v}Entry.Ключ);
  Иначе
    ${v}Roots.Вставить(${v}Entry.Ключ, ${v}Entry.Значение);
  КонецЕсли;
КонецЦикла;
${session}.Roots = ${v}Roots;
Результат = "${tags.settled}|${stamp.owner}|${stamp.turn}|";
Если ${context}.Свойство("${activeKey}") Тогда
  Результат = Результат + ${context}.${activeKey}.RootKey + "|" + ${context}.${activeKey}.ManifestSha256 + "|" + ${session}.Active;
Иначе
  Результат = Результат + "-|-|-";
КонецЕсли;
${registrations[settlement.registrations]}
Результат = Результат + "|end";
${settlement.leave ? `${session}.Owner = "";` : ''}`;
}

/** Does not compile unless every name exists. */
export function originalsInstruction(stamp: Stamp, originals: readonly string[]): string {
  const v = localPrefix([stamp.context, ...originals]);
  return `${guard(stamp)}
${originals.map((name) => `${v}Type = ТипЗнч(${name});`).join('\n')}
Результат = "${tags.originals}|${stamp.turn}";`;
}

export function stageInstruction(stamp: Stamp, batch: Batch, bytesOf: (module: Module) => Buffer): string {
  const v = localPrefix([stamp.context]);
  const item = (
    module: Module,
  ): string => `  ${v}Phase = "decode"; ${v}Outcome = "known_pre_swap"; ${v}Url = Ложь;
  ${v}Data = Base64Значение("${bytesOf(module).toString('base64')}");
  ${v}Phase = "upload";
  ${v}Url = ПоместитьВоВременноеХранилище(${v}Data);
  ${v}Phase = "connect"; ${v}Outcome = "registration_outcome_unknown";
  ${v}Name = ВнешниеОбработки.Подключить(${v}Url, "${module.registration}", Ложь);
  ${v}Phase = "registration-result";
  Если ${v}Name <> "${module.registration}" Тогда ВызватьИсключение "1C registered it under another name."; КонецЕсли;
  ${stamp.context}.${sessionKey}.Registrations.Вставить(${v}Name, "${module.identity}");
  ${v}Connected.Добавить(Новый Структура("registration_name, artifact_sha256, temp_storage_url", ${v}Name, "${module.epf}", ${v}Url));`;
  return `${guard(stamp)}
${v}Connected = Новый Массив;
${v}Status = "succeeded";
${v}Failure = Ложь;
Попытка
${batch.modules.map(item).join('\n')}
Исключение
  ${v}Status = "failed";
  ${v}Failure = Новый Структура("item_index, phase, outcome, diagnostic, orphan_url", ${v}Connected.Количество(), ${v}Phase, ${v}Outcome, Лев(${detail}, ${maxDiagnosticLength}), ${v}Url);
КонецПопытки;
${v}Receipt = Новый Структура("schema, schema_version, transaction_id, batch_index, batch_count, batch_digest, status, connected, failure", "${tags.staged}", 2, "${batch.transactionId}", ${batch.index}, ${batch.count}, "${batchDigest(batch)}", ${v}Status, ${v}Connected, ${v}Failure);
${toJson(`${v}Writer`, `${v}Receipt`)}
Результат = ${v}Writer.Закрыть();`;
}

/** A failure's step is the index of its module and, while wiring, of that module's dependency. */
export function prepareInstruction(
  stamp: Stamp,
  transaction: Transaction,
  modules: readonly Module[],
): string {
  const { context } = stamp;
  const { id, generation, manifestSha256, rootKey, previousKey } = transaction;
  const v = localPrefix([
    context,
    ...modules.flatMap(({ name, dependencies }) => [name, ...dependencies.map((target) => target.name)]),
  ]);
  const instance = (name: string): string => `${v}Modules.Получить(${text(name)})`;

  const create = modules.map(
    ({ name, epf, registration }) =>
      `  ${v}Step = "artifact_sha256=${epf};logical_name_sha256=${nameDigest(name)}";
  ${v}Modules.Вставить(${text(name)}, ВнешниеОбработки.Создать("${registration}", Ложь));`,
  );
  const wire = modules.flatMap(({ name, dependencies }, index) =>
    dependencies.map((target, at) => {
      const variable = `${v}Module.${bslBinding(target.name)}`;
      return `  ${v}Step = "${index}.${at}";
  ${v}Module = ${instance(name)};
  ${v}Target = ${target.wiring === 'original' ? target.name : instance(target.name)};
  ${variable} = ${v}Target;
  Если ТипЗнч(${variable}) <> ТипЗнч(${v}Target) Тогда ВызватьИсключение "The variable did not take its value."; КонецЕсли;`;
    }),
  );
  const probe = modules.map(
    ({ name }, index) => `  ${v}Step = "${index}";
  Если ${instance(name)} = Неопределено Тогда ВызватьИсключение "1C made no instance of it."; КонецЕсли;`,
  );
  const paths = modules.flatMap(({ name, exports }) => exports.map((method) => `${name}.${method}`));

  return `${guard(stamp)}
${v}Started = ${now};
${v}Modules = Новый Соответствие;
Попытка
  ${v}Phase = "create";
${create.join('\n')}
  ${v}Phase = "wire";
${wire.join('\n')}
  ${v}Phase = "probe";
${probe.join('\n')}
Исключение
  ${v}Detail = ${detail};
  Если ${v}Phase = "create" Тогда
    ${v}Step = "${markers.artifact}" + ${v}Step + ";phase=create;boundary=create";
  Иначе
    ${v}Step = "${markers.step}" + ${v}Step;
  КонецЕсли;
  ВызватьИсключение "${markers.prepare}" + ${v}Phase + Символы.ПС + ${v}Step + ";diagnostic_utf16_length=" + ${decimal(`СтрДлина(${v}Detail)`)} + Символы.ПС + ${v}Detail;
КонецПопытки;
${v}Items = Новый Массив;
${paths.map((path) => `${v}Items.Добавить(${text(path)});`).join('\n')}
${v}Exports = Новый ФиксированнаяСтруктура("Kind, Items", "OnecWorkerExportsV1", Новый ФиксированныйМассив(${v}Items));
${v}Root = Новый ФиксированнаяСтруктура("ManifestSha256, RootKey, Modules, Exports", "${manifestSha256}", "${rootKey}", Новый ФиксированноеСоответствие(${v}Modules), ${v}Exports);
${elapsed(`${v}Ms`, `${v}Started`)}
${context}.${sessionKey}.Roots.Вставить("${keySuffix(id)}", ${v}Root);
${context}.Вставить("${preparedKey}${keySuffix(id)}", Новый ФиксированнаяСтруктура("TransactionId, Generation, ManifestSha256, CandidateRootKey, PreviousRootKey, Root, PrepareMs", "${id}", ${generation}, "${manifestSha256}", "${rootKey}", ${text(previousKey)}, ${v}Root, ${v}Ms));
Результат = ${text(`${receiptHead(tags.prepared, transaction)}|${previousKey || '-'}|`)} + ${decimal(`${v}Ms`)};`;
}

/** Runs `body` on the prepared entry if it has this identity. A replay only returns the saved receipt. */
function once(
  stamp: Stamp,
  { id, generation, manifestSha256 }: Transaction,
  { outcomeKey, marker, identity }: { outcomeKey: string; marker: string; identity: Record<string, string> },
  body: (v: string) => string,
): string {
  const { context } = stamp;
  const v = localPrefix([context]);
  const [prepared, outcome] = [preparedKey + keySuffix(id), outcomeKey + keySuffix(id)];
  const fields = { TransactionId: text(id), Generation: generation, ManifestSha256: text(manifestSha256) };
  const differs = Object.entries({ ...fields, ...identity }).map(
    ([field, value]) => `${v}Prepared.${field} <> ${value}`,
  );
  return `${guard(stamp)}
Если ${context}.Свойство("${outcome}") Тогда
  Результат = ${context}.${outcome};
Иначе
  Если Не ${context}.Свойство("${prepared}") Тогда ${raise(`${marker}guard`, 'The root is not prepared.')} КонецЕсли;
  ${v}Prepared = ${context}.${prepared};
  Если ${differs.join(' Или ')} Тогда ${raise(`${marker}guard`, 'Another root is prepared.')} КонецЕсли;
${body(v)}
  ${context}.Вставить("${outcome}", Результат);
  ${context}.Удалить("${prepared}");
КонецЕсли;`;
}

export function swapInstruction(stamp: Stamp, transaction: Transaction): string {
  const { context } = stamp;
  const { id, rootKey, previousKey } = transaction;
  const identity = { CandidateRootKey: text(rootKey), PreviousRootKey: text(previousKey) };
  const head = text(`${receiptHead(tags.swapped, transaction)}|${previousKey || '-'}|1|`);
  return once(
    stamp,
    transaction,
    { outcomeKey: swapOutcomeKey, marker: markers.swap, identity },
    (v) => `  ${v}Started = ${now};
  ${v}ActiveKey = "";
  Если ${context}.Свойство("${activeKey}") Тогда ${v}ActiveKey = ${context}.${activeKey}.RootKey; КонецЕсли;
  Если ${v}ActiveKey <> ${text(previousKey)} Тогда ${raise(`${markers.swap}guard`, 'Another root is active.')} КонецЕсли;
  ${context}.Вставить("${activeKey}", ${v}Prepared.Root);
  ${context}.${sessionKey}.Active = "${id}";
  ${elapsed(`${v}Ms`, `${v}Started`)}
  Результат = ${head} + ${decimal(`${v}Prepared.PrepareMs`)} + "|" + ${decimal(`${v}Ms`)};`,
  );
}

export function discardInstruction(stamp: Stamp, transaction: Transaction): string {
  return once(
    stamp,
    transaction,
    { outcomeKey: discardOutcomeKey, marker: markers.discard, identity: {} },
    () => `  Результат = ${text(receiptHead(tags.discarded, transaction))};`,
  );
}

export interface Call {
  transaction: Transaction;
  module: string;
  method: string;
  isProcedure: boolean;
  /** Plain values. */
  args: readonly unknown[];
}

/** The method's own errors come back in the receipt, so that none can pass for a marker. */
export function callInstruction(stamp: Stamp, call: Call): string {
  const { transaction, module, method, isProcedure, args } = call;
  const v = localPrefix([stamp.context]);
  const lines: string[] = [];
  // A diagnostic quotes the line of the call, so no argument is written on it.
  const values = args.map((value, index) => {
    lines.push(`${v}Argument${index} = ${plain(value, `${v}Item`, lines)};`);
    return `${v}Argument${index}`;
  });
  const head = `${tags.called}|${stamp.turn}|`;
  return `${guard(stamp)}
${v}Root = ${stamp.context}.${sessionKey}.Roots.Получить("${keySuffix(transaction.id)}");
Если ${v}Root = Неопределено Тогда ${raise(`${markers.session}released`, 'The root is gone.')} КонецЕсли;
${v}Module = ${v}Root.Modules.Получить(${text(module)});
${lines.join('\n')}
${v}Value = Неопределено;
${v}Outcome = "threw|";
Попытка
  ${isProcedure ? '' : `${v}Value = `}${v}Module.${method}(${values.join(', ')});
  ${v}Outcome = "unfit|";
  ${v}Values = Новый Массив;
  ${v}Values.Добавить(${v}Value);
  ${toJson(`${v}Writer`, `${v}Values`)}
  Результат = "${head}returned|" + ${v}Writer.Закрыть();
Исключение
  Результат = "${head}" + ${v}Outcome + Лев(${detail}, ${maxErrorLength});
КонецПопытки;`;
}

import { type Digest, sha256 } from '../../model/digest.js';
import { clip, type Phase, RootswapError } from '../../model/errors.js';
import { maxNameLength } from '../../model/names.js';

export const engineName = 'bsl';
export const defaultContext = 'Контекст';

/** BSL names are compared in this form. */
export const fold = (name: string): string => name.toLowerCase();

const words = (text: string): Set<string> => new Set(fold(text).trim().split(/\s+/));

const keywords = words(`
  Перем Var Экспорт Export Асинх Async Ждать Await Знач Val Процедура Procedure КонецПроцедуры EndProcedure
  Функция Function КонецФункции EndFunction Если If Тогда Then ИначеЕсли ElsIf Иначе Else КонецЕсли EndIf
  Пока While Для For Каждого Each Из In По To Цикл Do КонецЦикла EndDo Попытка Try Исключение Except
  КонецПопытки EndTry ВызватьИсключение Raise Возврат Return Продолжить Continue Прервать Break
  Выполнить Execute Перейти Goto ДобавитьОбработчик AddHandler УдалитьОбработчик RemoveHandler И And Или Or
  Не Not Новый New Истина True Ложь False Неопределено Undefined Область Region КонецОбласти EndRegion
  Использовать Use Null Native Stack`);

/** Every global and type that an instruction uses, in both of the platform's languages. */
const platformNames = words(`
  Результат Base64Значение Base64Value ПоместитьВоВременноеХранилище PutToTempStorage
  ВнешниеОбработки ExternalDataProcessors ЗаписьJSON JSONWriter ЗаписатьJSON WriteJSON
  ПараметрыЗаписиJSON JSONWriterSettings ПереносСтрокJSON JSONLineBreak ТипЗнч TypeOf Формат Format
  ТекущаяУниверсальнаяДатаВМиллисекундах CurrentUniversalDateInMilliseconds ИнформацияОбОшибке ErrorInfo
  ПодробноеПредставлениеОшибки DetailErrorDescription СтрДлина StrLen Лев Left Символ Char Символы Chars
  Структура Structure ФиксированнаяСтруктура FixedStructure Соответствие Map ФиксированноеСоответствие FixedMap
  Массив Array ФиксированныйМассив FixedArray`);

const identifier = /^[A-Za-zА-Яа-яЁё_][A-Za-zА-Яа-яЁё_0-9]*$/;

export function isIdentifier(name: unknown): name is string {
  return (
    typeof name === 'string' &&
    name.length <= maxNameLength &&
    identifier.test(name) &&
    !keywords.has(fold(name))
  );
}

export function checkIdentifier(subject: string, name: unknown, phase: Phase, module?: string): string {
  if (isIdentifier(name)) return name;
  const why =
    typeof name === 'string' && keywords.has(fold(name))
      ? 'that is a BSL keyword'
      : `a BSL name is up to ${maxNameLength} Latin or Russian letters, digits and underscores, and no digit comes first`;
  const given = typeof name === 'string' ? JSON.stringify(clip(name, 80)) : `a value of type ${typeof name}`;
  throw new RootswapError('invalid-name', phase, `${subject} cannot be ${given}: ${why}.`, { module });
}

export const isPlatformName = (name: string): boolean => platformNames.has(fold(name));

export const nameDigest = (name: string): Digest => sha256(fold(name));

/** What 1C knows an `.epf` file by, once it is connected. */
export function registrationName(module: string, epf: Digest): string {
  return `OnecRuntime_${nameDigest(module).slice(0, 8)}_${epf.slice(0, 16)}`;
}

/**
 * The exported variable through which a module must reach a dependency.
 *
 * @example
 * const declaration = `Перем ${bslBinding('Налоги')} Экспорт;`;
 */
export function bslBinding(dependency: string): string {
  return `__OnecDependency_${nameDigest(dependency).slice(0, 12)}`;
}

/** A prefix for local variables, with which none of these names begins. */
export function localPrefix(taken: readonly string[]): string {
  const folded = taken.map(fold);
  for (let count = 0; ; count++) {
    const prefix = `rs${count || ''}_`;
    if (!folded.some((name) => name.startsWith(prefix))) return prefix;
  }
}

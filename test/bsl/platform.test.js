import { expect, test } from 'vitest';
import { Platform } from './platform/index.js';

test.each([
  ['a missing semicolon', 'А = 1 Б = 2'],
  ['an unclosed string', 'А = "x'],
  ['a line break in a string', 'А = "x\ny"'],
  ['a backslash as an escape', 'А = "x\\"y"'],
  ['an exponent', 'А = 1e21'],
  ['an unclosed block', 'Если Истина Тогда А = 1;'],
  ['a keyword as a name', 'Цикл = 1'],
  ['a declaration', 'Функция Ф() Возврат 1; КонецФункции'],
  ['a return', 'Возврат 1'],
  ['an unknown variable in a branch that never runs', 'Если Ложь Тогда А = Нечто; КонецЕсли'],
  ['an unknown function', 'А = Нечто(1)'],
  ['an unknown type', 'А = Новый Нечто'],
  ['too many arguments', 'А = СтрДлина("x", 1)'],
  ['writing to a global', 'Символы = 1'],
])('the stand-in platform does not compile %s, and runs none of the text', (_, text) => {
  const platform = new Platform();
  expect(() => platform.run(`Контекст.Вставить("Было", 1);\n${text}`)).toThrow(
    /^\{<Неизвестный модуль>\(2,\d+\)\}: .*\n\[ОшибкаКомпиляцииВстроенногоЯзыка\]/,
  );
  expect(platform.context.entries()).toEqual([]);
});

test.each([
  ['Контекст.Вставить("a-b", 1)', 'неправильное имя'],
  ['А = Новый ФиксированнаяСтруктура("К", 1); А.К = 2', 'недоступно для записи'],
  ['А = Новый ФиксированныйМассив(Новый Массив); А.Добавить(1)', 'Метод объекта не обнаружен'],
  ['А = Контекст.Нет', 'Поле объекта не обнаружено'],
  ['А = Контекст.Удалить("К")', 'к процедуре как к функции'],
  ['Если "да" Тогда КонецЕсли', 'Несоответствие типов'],
])('the stand-in platform fails at run time on %s', (text, message) => {
  expect(() => new Platform().run(text)).toThrow(message);
});

test.each([
  ['"" + 1234', '1\u00a0234'],
  ['Формат(0, "ЧГ=0")', ''],
  ['Формат(1234, "ЧН=0")', '1\u00a0234'],
  ['Формат(0, "ЧГ=0; ЧДЦ=0; ЧН=0")', '0'],
  ['"a""b\\" + СИМВОЛЫ.пс', 'a"b\\\n'],
  ['2 + 3 * -4', -10],
])('the stand-in platform evaluates %s as 1C does', (expression, value) => {
  expect(new Platform().run(`Результат = ${expression}`)).toBe(value);
});

// What to call a job. The server keeps neither a file's name nor how it was read, so this tab does.

const KINDS = {
  fit: "Fit",
  transition: "Transition fit",
  joint: "Joint fit",
  separation: "Separation",
};

const key = (id) => `densio-job-${id}`;

export function noteUpload({ id, table }, file) {
  const notes = table ? [...table.skipped.map((what) => `Skipped. ${what}`), ...table.notes] : [];
  sessionStorage.setItem(
    key(id),
    JSON.stringify({ file: file.name, columns: table?.streams, notes }),
  );
}

/** {file, columns, notes}, as far as they are known. */
export const uploadOf = (id) => JSON.parse(sessionStorage.getItem(key(id))) ?? { notes: [] };

export function jobTitle({ id, kind }) {
  const { file } = uploadOf(id);
  return file ? `${KINDS[kind]} of ${file}` : `${KINDS[kind]} ${id.slice(0, 8)}`;
}

-- Closes a fresh Lua state off. Returns the environment of scripts and the function that runs one.
--
-- Nothing that outlives a run is writable: a script reaches each shared table only through an empty, locked
-- proxy. Nothing catches an error without passing it through `caught`, which fails once the script is killed.
-- A function that scripts call often is wrapped only where it must be.

local libraries, caught, checkpoint, record_failure, compile = ...

local error, pairs, pcall, select, setmetatable, tonumber, tostring, type, xpcall =
  error, pairs, pcall, select, setmetatable, tonumber, tostring, type, xpcall

local READ_ONLY = "Attempt to modify a readonly table"
local INT_MAX, MAX_SPAN = 2 ^ 31 - 1, 2 ^ 20
local proxies = {}

local function refuse_write() error(READ_ONLY, 2) end

local function protect(shared)
  local proxy = {}
  proxies[proxy] = true
  return setmetatable(proxy, {__index = shared, __newindex = refuse_write, __metatable = proxy})
end

local globals = {}
for name in ([[_VERSION assert error gcinfo getmetatable ipairs next pairs rawequal rawget select tonumber
               tostring type]]):gmatch("%S+") do
  globals[name] = _G[name]
end

-- These write without asking a metatable.
do
  local insert, rawset = table.insert, rawset
  function table.insert(t, ...)
    if proxies[t] then error(READ_ONLY, 0) end
    if select("#", ...) > 1 then
      -- Every slot from the position on is moved, whether or not it is in use.
      local position = tonumber((...)) or 1
      if not (position > -MAX_SPAN and position <= INT_MAX) then error("position out of bounds") end
    end
    insert(t, ...)
  end
  function globals.rawset(t, ...)
    if proxies[t] then error(READ_ONLY, 0) end
    return rawset(t, ...)
  end
  function globals.setmetatable(t, ...)
    if proxies[t] then error(READ_ONLY, 0) end
    return setmetatable(t, ...)
  end
end

-- These catch errors.
do
  local function as_text(ok, ...)
    if ok then return ok, ... end
    local raised = caught((...))
    return false, type(raised) == "table" and type(raised.err) == "string" and raised.err or raised
  end
  function globals.pcall(...) return as_text(pcall(...)) end

  -- The handler runs after unwinding: one that ran inside the hook would run without hooks, unkillable.
  local function handled(handler, ok, ...)
    if ok then return ok, ... end
    local handler_ok, result = pcall(handler, caught((...)))
    return false, handler_ok and result or caught(result)
  end
  function globals.xpcall(body, handler) return handled(handler, pcall(body)) end

  local create, resume = coroutine.create, coroutine.resume
  local function as_value(ok, ...)
    if ok then return ok, ... end
    return false, caught((...))
  end
  local function passed_on(ok, ...)
    if ok then return ... end
    error((...), 0)
  end
  -- Each coroutine counts instructions afresh, so short ones would never reach the hook.
  function coroutine.resume(...)
    checkpoint()
    return as_value(resume(...))
  end
  function coroutine.wrap(body)
    local thread = create(body)
    return function(...)
      checkpoint()
      return passed_on(resume(thread, ...))
    end
  end
end

-- Lua's matcher cannot be interrupted, and recurses on the C stack without a limit.
do
  local ours, gmatch, sub, concat = libraries.string, string.gmatch, string.sub, table.concat
  local gsub, next_match = ours.gsub, ours.next_match
  string.find, string.match = ours.find, ours.match

  local function after(first, last) return last < first and first + 1 or last + 1 end

  function string.gmatch(text, pattern)
    gmatch(text, pattern) -- This only checks the arguments.
    local from, beyond = 1, #tostring(text) + 1
    local function advance(first, last, ...)
      if not first then return end
      from = after(first, last)
      return ...
    end
    return function()
      if from <= beyond then return advance(next_match(text, pattern, from)) end
    end
  end
  string.gfind = string.gmatch

  local function replacement(with, first, last, ...)
    if not first then return end
    if type(with) == "table" then return first, last, with[(...)] end
    return first, last, (with(...))
  end

  function string.gsub(text, pattern, with, most)
    if type(with) ~= "function" and type(with) ~= "table" then return gsub(text, pattern, with, most) end
    gsub(text, pattern, "", tonumber(most or 0) and 0 or most) -- This only checks the arguments.
    text, most = tostring(text), tonumber(most) or INT_MAX
    if sub(pattern, 1, 1) == "^" and most > 1 then most = 1 end
    local pieces, copied, from, count = {}, 0, 1, 0
    while count + 1 <= most and from <= #text + 1 do
      local first, last, new = replacement(with, next_match(text, pattern, from, true))
      if not first then break end
      if new then
        local kind = type(new)
        if kind ~= "string" and kind ~= "number" then
          error("invalid replacement value (a " .. kind .. ")")
        end
        pieces[#pieces + 1] = sub(text, copied + 1, first - 1)
        pieces[#pieces + 1], copied = new, last
      end
      from, count = after(first, last), count + 1
    end
    pieces[#pieces + 1] = sub(text, copied + 1)
    return concat(pieces), count
  end
end

-- Lua's own check of the range relies on signed overflow, so an optimising compiler removes it.
do
  local unpack = unpack
  function globals.unpack(t, first, last)
    if (first or last) and type(t) == "table" then
      local from, to = tonumber(first) or 1, tonumber(last) or #t
      local are_ints = from >= -INT_MAX and from <= INT_MAX and to >= -INT_MAX and to <= INT_MAX
      if not are_ints or to - from >= MAX_SPAN then error("too many results to unpack") end
    end
    return unpack(t, first, last)
  end
end

-- One call can take as long as millions of instructions.
do
  local rep = string.rep
  function string.rep(text, count)
    checkpoint()
    return rep(text, text == "" and 0 or count)
  end
end

-- Tuning the collector would outlast the script.
do
  local collectgarbage = collectgarbage
  local tuning = {stop = true, restart = true, setpause = true, setstepmul = true}
  function globals.collectgarbage(option, ...)
    if tuning[option] then return 0 end
    checkpoint()
    return collectgarbage(option, ...)
  end
end

local environment = protect(globals)

function globals.loadstring(source, name) return compile(source, name or source, environment) end

function globals.load(reader, name)
  local pieces = {}
  for piece in reader do
    if piece == "" then break end
    pieces[#pieces + 1] = piece
  end
  return compile(table.concat(pieces), name or "=(load)", environment)
end

for name, overriding in pairs(libraries.math) do math[name] = overriding end
libraries.coroutine, libraries.math, libraries.string, libraries.table = coroutine, math, string, table
libraries.os = {clock = os.clock}
for name, library in pairs(libraries) do globals[name] = protect(library) end
globals.redis, globals._G = globals.server, environment
getmetatable("").__metatable = protect({__index = globals.string})

setmetatable(globals, {__index = function(_, name)
  error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
end})
globals.KEYS, globals.ARGV = false, false

return environment, function(script, keys, arguments)
  globals.KEYS, globals.ARGV = keys, arguments
  local ok, result = xpcall(script, record_failure)
  globals.KEYS, globals.ARGV = false, false
  return ok, result
end

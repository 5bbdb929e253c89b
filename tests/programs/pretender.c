/* As a library, it exports tables like a JVM's. As a program, it points them at what no JVM has:
 * with no argument at a table without end, and otherwise into the file that it is given. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

#ifdef LIBRARY
const void *gHotSpotVMStructs;
uint64_t gHotSpotVMStructEntryArrayStride = 0;
uint64_t gHotSpotVMStructEntryTypeNameOffset = 0;
uint64_t gHotSpotVMStructEntryFieldNameOffset = 0;
uint64_t gHotSpotVMStructEntryTypeStringOffset = 0;
uint64_t gHotSpotVMStructEntryIsStaticOffset = 0;
uint64_t gHotSpotVMStructEntryOffsetOffset = 0;
uint64_t gHotSpotVMStructEntryAddressOffset = 0;

void point_tables_at(const void *entries) { gHotSpotVMStructs = entries; }
#else
void point_tables_at(const void *entries);

int main(int count, char **arguments) {
    static const char *entry = "Name";
    point_tables_at(count < 2 ? &entry : mmap(0, 4096, PROT_READ, MAP_PRIVATE, open(arguments[1], O_RDONLY), 0));
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
    }
}
#endif
